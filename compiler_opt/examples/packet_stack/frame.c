// Byte-stuffed frames protected by a 16-bit CRC.
#include "stack.h"

#include <string.h>

enum { FLAG = 0x7e, ESCAPE = 0x7d, ESCAPE_MASK = 0x20, CRC_SEED = 0xffff };

static uint16_t crc_step(uint16_t crc, uint8_t byte) {
  crc ^= (uint16_t)(byte << 8);
  for (int bit = 0; bit < 8; bit++)
    crc = (uint16_t)(crc & 0x8000 ? crc << 1 ^ 0x1021 : crc << 1);
  return crc;
}

static uint16_t crc_block(uint16_t crc, const uint8_t *data, size_t length) {
  while (length--)
    crc = crc_step(crc, *data++);
  return crc;
}

static void put_stuffed(struct ring *out, const uint8_t *data, size_t length) {
  for (size_t i = 0; i < length; i++) {
    if (data[i] == FLAG || data[i] == ESCAPE) {
      ring_put(out, ESCAPE);
      ring_put(out, data[i] ^ ESCAPE_MASK);
    } else {
      ring_put(out, data[i]);
    }
  }
}

bool frame_send(struct ring *out, const struct frame *frame) {
  if (ring_free(out) < 2u * (frame->length + 4u) + 2u)
    return false;
  uint8_t header[2] = {frame->type, frame->sequence};
  uint8_t trailer[2];
  uint16_t crc = crc_block(CRC_SEED, header, sizeof header);
  store_be16(trailer, crc_block(crc, frame->payload, frame->length));
  ring_put(out, FLAG);
  put_stuffed(out, header, sizeof header);
  put_stuffed(out, frame->payload, frame->length);
  put_stuffed(out, trailer, sizeof trailer);
  return ring_put(out, FLAG);
}

static void append(struct decoder *decoder, uint8_t byte) {
  if (decoder->length == sizeof decoder->raw) {
    decoder->state = DECODE_DISCARD;
    return;
  }
  decoder->raw[decoder->length++] = byte;
  decoder->state = DECODE_BODY;
}

static bool finish(struct decoder *decoder, struct frame *frame) {
  size_t length = decoder->length;
  bool complete = decoder->state == DECODE_BODY && length >= 4;
  decoder->length = 0;
  decoder->state = DECODE_BODY;
  if (!complete || crc_block(CRC_SEED, decoder->raw, length - 2) !=
                       load_be16(decoder->raw + length - 2)) {
    decoder->bad += length > 0;
    return false;
  }
  frame->type = decoder->raw[0];
  frame->sequence = decoder->raw[1];
  frame->length = (uint8_t)(length - 4);
  memcpy(frame->payload, decoder->raw + 2, frame->length);
  decoder->good++;
  return true;
}

bool frame_receive(struct decoder *decoder, struct ring *in,
                   struct frame *frame) {
  uint8_t byte;
  while (ring_get(in, &byte)) {
    if (byte == FLAG) {
      if (finish(decoder, frame))
        return true;
      continue;
    }
    switch (decoder->state) {
    case DECODE_BODY:
      if (byte == ESCAPE)
        decoder->state = DECODE_ESCAPE;
      else
        append(decoder, byte);
      break;
    case DECODE_ESCAPE:
      append(decoder, byte ^ ESCAPE_MASK);
      break;
    case DECODE_DISCARD:
      break;
    }
  }
  return false;
}
