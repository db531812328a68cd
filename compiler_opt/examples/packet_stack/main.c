// Talks to a simulated sensor board over a wire that corrupts bytes.
#include "stack.h"

#include <stdio.h>

static struct link host, board;
static struct {
  unsigned carried;
  bool unplugged;
} wire;

static void carry(struct ring *from, struct ring *to) {
  uint8_t burst[6];
  size_t count = ring_read(from, burst, sizeof burst);
  for (size_t i = 0; i < count; i++)
    if (++wire.carried % 53 == 0)
      burst[i] ^= 0x14;
  if (!wire.unplugged)
    ring_write(to, burst, count);
}

static void print_reply(const struct frame *reply) {
  printf("%s", status_name(reply->payload[0]));
  for (unsigned i = 1; i < reply->length; i++)
    printf(" %02x", reply->payload[i]);
  putchar('\n');
}

static void transact(const char *label, const uint8_t *payload, size_t length) {
  if (!link_request(&host, payload, length)) {
    printf("%-12s not sent\n", label);
    return;
  }
  unsigned ticks = 0;
  for (; host.state == LINK_WAITING; ticks++) {
    carry(&host.tx, &board.rx);
    link_tick(&board);
    carry(&board.tx, &host.rx);
    link_tick(&host);
  }
  printf("%-12s %3u ticks: ", label, ticks);
  if (host.state == LINK_DONE)
    print_reply(&host.reply);
  else
    puts("no answer");
}

#define TRANSACT(label, ...)                                                   \
  transact(label, (const uint8_t[]){__VA_ARGS__},                              \
           sizeof((const uint8_t[]){__VA_ARGS__}))

static void print_counters(const char *name, const struct link *link) {
  printf("%s: %u good, %u bad, %u retries, %u duplicates, peak queue %u\n",
         name, link->decoder.good, link->decoder.bad, link->retries,
         link->duplicates, link->tx.high_water);
}

int main(void) {
  static struct device device = {.registers = {0x00a5}, .sensor = 1};
  link_init(&host, NULL, NULL);
  link_init(&board, device_handle, &device);

  TRANSACT("identify", OP_IDENTIFY);
  TRANSACT("early write", OP_WRITE, 1, 0x10, 0x00);
  TRANSACT("unlock", OP_UNLOCK, 0x7e, 0x7d);
  TRANSACT("sample", OP_SAMPLE, 16);
  TRANSACT("set offset", OP_WRITE, 1, 0x10, 0x00);
  TRANSACT("sample", OP_SAMPLE, 16);
  TRANSACT("read", OP_READ, 0, 4);
  TRANSACT("read beyond", OP_READ, 6, 4);
  TRANSACT("short read", OP_READ, 0);
  TRANSACT("bad opcode", 0x42);
  wire.unplugged = true;
  TRANSACT("unplugged", OP_IDENTIFY);
  wire.unplugged = false;
  TRANSACT("plugged in", OP_IDENTIFY);

  print_counters("host", &host);
  print_counters("board", &board);
  return 0;
}
