// Growable byte buffers and bit-level readers and writers.
#ifndef BITIO_H
#define BITIO_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct {
  uint8_t *data;
  size_t size, capacity;
} Buffer;

typedef struct {
  Buffer *out;
  unsigned used;
} BitWriter;

typedef struct {
  const uint8_t *data;
  size_t size, position;
  bool failed;
} BitReader;

static inline BitWriter bitWriter(Buffer *out) { return (BitWriter){out, 0}; }
static inline BitReader bitReader(const Buffer *in) {
  return (BitReader){in->data, in->size, 0, false};
}

void bufferPush(Buffer *buffer, uint8_t byte);
void bufferAppend(Buffer *buffer, const void *data, size_t size);
void bufferFree(Buffer *buffer);

void writeBits(BitWriter *writer, uint32_t value, unsigned count);
void writeGamma(BitWriter *writer, uint32_t value);
uint32_t readBits(BitReader *reader, unsigned count);
uint32_t readGamma(BitReader *reader);

#endif
