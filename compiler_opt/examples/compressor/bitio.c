// Packs fixed-width and Elias gamma numbers into bytes, high bit first.
#include "bitio.h"

#include <stdlib.h>
#include <string.h>

static void reserve(Buffer *buffer, size_t extra) {
  if (buffer->size + extra <= buffer->capacity)
    return;
  buffer->capacity = 2 * (buffer->size + extra) + 32;
  buffer->data = realloc(buffer->data, buffer->capacity);
  if (!buffer->data)
    abort();
}

void bufferPush(Buffer *buffer, uint8_t byte) {
  reserve(buffer, 1);
  buffer->data[buffer->size++] = byte;
}

void bufferAppend(Buffer *buffer, const void *data, size_t size) {
  if (size == 0)
    return;
  reserve(buffer, size);
  memcpy(buffer->data + buffer->size, data, size);
  buffer->size += size;
}

void bufferFree(Buffer *buffer) {
  free(buffer->data);
  *buffer = (Buffer){0};
}

static void writeBit(BitWriter *writer, unsigned bit) {
  if (writer->used == 0)
    bufferPush(writer->out, 0);
  writer->out->data[writer->out->size - 1] |= bit << (7 - writer->used);
  writer->used = (writer->used + 1) % 8;
}

static unsigned readBit(BitReader *reader) {
  if (reader->position / 8 >= reader->size) {
    reader->failed = true;
    return 0;
  }
  size_t at = reader->position++;
  return reader->data[at / 8] >> (7 - at % 8) & 1;
}

void writeBits(BitWriter *writer, uint32_t value, unsigned count) {
  while (count--)
    writeBit(writer, value >> count & 1);
}

uint32_t readBits(BitReader *reader, unsigned count) {
  uint32_t value = 0;
  while (count--)
    value = value << 1 | readBit(reader);
  return value;
}

void writeGamma(BitWriter *writer, uint32_t value) {
  unsigned width = 0;
  while (value >> width > 1)
    width++;
  writeBits(writer, 0, width);
  writeBits(writer, value, width + 1);
}

uint32_t readGamma(BitReader *reader) {
  unsigned width = 0;
  while (!readBit(reader)) {
    if (++width == 32) {
      reader->failed = true;
      return 1;
    }
  }
  return UINT32_C(1) << width | readBits(reader, width);
}
