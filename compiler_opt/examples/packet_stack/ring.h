// A fixed-size byte queue, as used between a UART interrupt and the main loop.
#ifndef RING_H
#define RING_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define RING_SIZE 128u

struct ring {
  uint8_t bytes[RING_SIZE];
  unsigned head, tail;
  unsigned high_water;
};

static inline unsigned ring_used(const struct ring *ring) {
  return ring->head - ring->tail;
}
static inline unsigned ring_free(const struct ring *ring) {
  return RING_SIZE - ring_used(ring);
}

void ring_init(struct ring *ring);
bool ring_put(struct ring *ring, uint8_t byte);
bool ring_get(struct ring *ring, uint8_t *byte);
size_t ring_write(struct ring *ring, const uint8_t *data, size_t length);
size_t ring_read(struct ring *ring, uint8_t *data, size_t length);

#endif
