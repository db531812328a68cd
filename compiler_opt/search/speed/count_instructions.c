// A plugin for QEMU that counts how often each instruction runs. At exit it
// writes the address of the program's code, and then "address count" lines, to
// a new file in $COMPILER_OPT_COUNTS.
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

// QEMU installs no header, so what we use of its interface is declared here.
size_t qemu_plugin_tb_n_insns(const void *block);
void *qemu_plugin_tb_get_insn(const void *block, size_t index);
uint64_t qemu_plugin_insn_vaddr(const void *instruction);
uint64_t qemu_plugin_start_code(void) __attribute__((weak));
void qemu_plugin_register_vcpu_tb_trans_cb(uint64_t id,
                                           void (*)(uint64_t, void *));
void qemu_plugin_register_vcpu_tb_exec_cb(void *block,
                                          void (*)(unsigned, void *), int flags,
                                          void *data);
void qemu_plugin_register_atexit_cb(uint64_t id, void (*)(uint64_t, void *),
                                    void *data);

int qemu_plugin_version = INTERFACE_VERSION;

struct block {
  struct block *next;
  uint64_t runs;
  size_t length;
  uint64_t addresses[];
};

static struct block *blocks;
static uint64_t code_start;

static void count_run(unsigned processor, void *data) {
  __atomic_fetch_add(&((struct block *)data)->runs, 1, __ATOMIC_RELAXED);
}

static void add_block(uint64_t id, void *translated) {
  size_t length = qemu_plugin_tb_n_insns(translated);
  struct block *made = calloc(1, sizeof *made + length * sizeof(uint64_t));
  if (!made)
    abort();
  for (; made->length < length; made->length++)
    made->addresses[made->length] = qemu_plugin_insn_vaddr(
        qemu_plugin_tb_get_insn(translated, made->length));
  made->next = __atomic_exchange_n(&blocks, made, __ATOMIC_ACQ_REL);
  if (!made->next && qemu_plugin_start_code)
    code_start = qemu_plugin_start_code();
  qemu_plugin_register_vcpu_tb_exec_cb(translated, count_run, 0, made);
}

static void write_counts(uint64_t id, void *unused) {
  char path[4096];
  snprintf(path, sizeof path, "%s/qemu.XXXXXX", getenv("COMPILER_OPT_COUNTS"));
  FILE *out = fdopen(mkstemp(path), "w");
  if (!out)
    abort();
  fprintf(out, "%llu\n", (unsigned long long)code_start);
  for (struct block *each = blocks; each; each = each->next)
    for (size_t at = 0; at < each->length && each->runs; at++)
      fprintf(out, "%llu %llu\n", (unsigned long long)each->addresses[at],
              (unsigned long long)each->runs);
  fclose(out);
}

int qemu_plugin_install(uint64_t id, const void *info, int argc, char **argv) {
  qemu_plugin_register_vcpu_tb_trans_cb(id, add_block);
  qemu_plugin_register_atexit_cb(id, write_counts, NULL);
  return 0;
}
