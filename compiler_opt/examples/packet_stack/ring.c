// Single-byte and block transfers on the ring buffer.
#include "ring.h"

#include <string.h>

static size_t smaller(size_t a, size_t b) { return a < b ? a : b; }
static unsigned slot(unsigned counter) { return counter & (RING_SIZE - 1); }

static void advance_head(struct ring *ring, size_t count) {
  ring->head += (unsigned)count;
  if (ring_used(ring) > ring->high_water)
    ring->high_water = ring_used(ring);
}

void ring_init(struct ring *ring) {
  ring->head = 0;
  ring->tail = 0;
  ring->high_water = 0;
}

bool ring_put(struct ring *ring, uint8_t byte) {
  if (ring_free(ring) == 0)
    return false;
  ring->bytes[slot(ring->head)] = byte;
  advance_head(ring, 1);
  return true;
}

bool ring_get(struct ring *ring, uint8_t *byte) {
  if (ring_used(ring) == 0)
    return false;
  *byte = ring->bytes[slot(ring->tail++)];
  return true;
}

size_t ring_write(struct ring *ring, const uint8_t *data, size_t length) {
  length = smaller(length, ring_free(ring));
  size_t first = smaller(length, RING_SIZE - slot(ring->head));
  memcpy(ring->bytes + slot(ring->head), data, first);
  memcpy(ring->bytes, data + first, length - first);
  advance_head(ring, length);
  return length;
}

size_t ring_read(struct ring *ring, uint8_t *data, size_t length) {
  length = smaller(length, ring_used(ring));
  size_t first = smaller(length, RING_SIZE - slot(ring->tail));
  memcpy(data, ring->bytes + slot(ring->tail), first);
  memcpy(data + first, ring->bytes, length - first);
  ring->tail += (unsigned)length;
  return length;
}
