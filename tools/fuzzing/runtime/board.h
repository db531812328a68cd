// Starts a program under QEMU, prints by semihosting, and stands in for libc.
enum { WriteText = 4, Exit = 0x18, Finished = 0x20026, Crashed = 0x20023 };

int main(void);
void on_interrupt(void);
extern char stack_top[];

#ifdef __riscv
#define SAVED(op)                                                              \
  ".set at, 0\n"                                                               \
  ".irp r, ra,sp,s0,s1,s2,s3,s4,s5,s6,s7,s8,s9,s10,s11\n" op " \\r, at(a0)\n"  \
  ".set at, at + 4\n.endr\n"
// clang-format off
__asm__(".section .vectors, \"ax\"\n"
        ".global reset, setjmp, longjmp\n"
        ".option push; .option norvc; .option norelax\n"
        "reset: la sp, stack_top\n"
        "  la t0, vectors; ori t0, t0, 1; csrw mtvec, t0\n"
        "  csrsi mie, 8; csrsi mstatus, 8; tail main\n"
        ".balign 64\n"
        "vectors: j crash; j crash; j crash; j on_interrupt\n"
        ".balign 16\n"
        "ask_host: slli zero, zero, 31; ebreak; srai zero, zero, 7; ret\n"
        ".option pop\n"
        "setjmp:\n" SAVED("sw") "li a0, 0; ret\n"
        "longjmp:\n" SAVED("lw") "mv a0, a1; ret\n"
        ".text\n");
// clang-format on
#else
__asm__(".global setjmp, longjmp\n"
        ".thumb_func\n"
        "ask_host: bkpt 0xab; bx lr\n"
        ".thumb_func\n"
        "setjmp: stmia r0!, {r4-r7}\n"
        "  mov r1, r8; mov r2, r9; mov r3, r10; stmia r0!, {r1-r3}\n"
        "  mov r1, r11; mov r2, sp; mov r3, lr; stmia r0!, {r1-r3}\n"
        "  movs r0, 0; bx lr\n"
        ".thumb_func\n"
        "longjmp: adds r0, 16; ldmia r0!, {r2-r7}\n"
        "  mov r8, r2; mov r9, r3; mov r10, r4; mov r11, r5\n"
        "  mov sp, r6; mov lr, r7; subs r0, 40; ldmia r0!, {r4-r7}\n"
        "  movs r0, r1; bx lr\n");
#endif

void ask_host(unsigned request, const void *argument);

void crash(void) {
  ask_host(WriteText, "a fault\n");
  ask_host(Exit, (void *)Crashed);
}

#ifndef __riscv
__attribute__((section(".vectors"), used))
const void *const vectors[16] = {stack_top, main, crash, crash,
                                 [14] = on_interrupt};
#endif

void finish(unsigned last) {
  static char line[] = "00000000 00000000\n";
  note(last);
  for (int i = 0; i < 8; ++i) {
    line[7 - i] = "0123456789abcdef"[checksum >> 4 * i & 15];
    line[16 - i] = "0123456789abcdef"[strays >> 4 * i & 15];
  }
  ask_host(WriteText, line);
  for (;;)
    ask_host(Exit, (void *)Finished);
}

unsigned __stack_chk_guard = 0x5a17c0de;
void __stack_chk_fail(void) { crash(); }

void *memcpy(void *to, const void *from, unsigned size) {
  for (unsigned i = 0; i < size; ++i)
    ((char *)to)[i] = ((const char *)from)[i];
  return to;
}

void *memset(void *to, int byte, unsigned size) {
  while (size--)
    ((char *)to)[size] = byte;
  return to;
}

#ifndef __riscv
#define ALIGNED_FORMS(name)                                                    \
  void name##4() __attribute__((alias(#name)));                                \
  void name##8() __attribute__((alias(#name)));
void __aeabi_memcpy(void *to, void *from, unsigned n) { memcpy(to, from, n); }
void __aeabi_memset(void *to, unsigned n, int byte) { memset(to, byte, n); }
void __aeabi_memclr(void *to, unsigned n) { memset(to, 0, n); }
ALIGNED_FORMS(__aeabi_memcpy)
ALIGNED_FORMS(__aeabi_memset)
ALIGNED_FORMS(__aeabi_memclr)

unsigned long long __aeabi_lmul(unsigned long long a, unsigned long long b) {
  unsigned long long product = 0;
  for (; b; b >>= 1, a += a)
    if (b & 1)
      product += a;
  return product;
}

void __aeabi_unwind_cpp_pr0(void) {}
void __aeabi_unwind_cpp_pr1(void) {}
#endif
