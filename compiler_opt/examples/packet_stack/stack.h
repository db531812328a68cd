// Framing, reliable delivery and the device's command set.
#ifndef STACK_H
#define STACK_H

#include "ring.h"

#define MAX_PAYLOAD 24
#define REGISTER_COUNT 8

static inline uint16_t load_be16(const uint8_t *p) {
  return (uint16_t)(p[0] << 8 | p[1]);
}
static inline void store_be16(uint8_t *p, uint16_t value) {
  p[0] = (uint8_t)(value >> 8);
  p[1] = (uint8_t)value;
}

enum frame_type { FRAME_REQUEST = 1, FRAME_REPLY };

struct frame {
  uint8_t type, sequence, length;
  uint8_t payload[MAX_PAYLOAD];
};

struct decoder {
  enum { DECODE_BODY, DECODE_ESCAPE, DECODE_DISCARD } state;
  uint8_t raw[MAX_PAYLOAD + 4];
  size_t length;
  unsigned good, bad;
};

bool frame_send(struct ring *out, const struct frame *frame);
bool frame_receive(struct decoder *decoder, struct ring *in,
                   struct frame *frame);

enum link_state { LINK_IDLE, LINK_WAITING, LINK_DONE, LINK_FAILED };
typedef void (*request_handler)(void *context, const struct frame *request,
                                struct frame *reply);

struct link {
  struct ring rx, tx;
  struct decoder decoder;
  enum link_state state;
  struct frame request, reply;
  bool has_reply;
  unsigned timer, attempts, retries, duplicates;
  request_handler handler;
  void *context;
};

void link_init(struct link *link, request_handler handler, void *context);
bool link_request(struct link *link, const uint8_t *payload, size_t length);
void link_tick(struct link *link);

enum opcode { OP_IDENTIFY, OP_READ, OP_WRITE, OP_UNLOCK, OP_SAMPLE };
enum status {
  STATUS_OK,
  STATUS_UNKNOWN,
  STATUS_LENGTH,
  STATUS_RANGE,
  STATUS_LOCKED
};

struct device {
  uint16_t registers[REGISTER_COUNT];
  uint16_t sensor;
  bool unlocked;
};

void device_handle(void *context, const struct frame *request,
                   struct frame *reply);
const char *status_name(enum status status);

#endif
