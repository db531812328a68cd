// The container: a header and checksum, then stored or compressed data.
#include "codec.h"

#include <stdlib.h>

enum { MAGIC = 0x4c48, HEADER_BYTES = 10, ADLER_MODULUS = 65521 };

uint32_t checksum(const Buffer *buffer) {
  uint32_t low = 1, high = 0;
  for (size_t i = 0; i < buffer->size; i++) {
    low = (low + buffer->data[i]) % ADLER_MODULUS;
    high = (high + low) % ADLER_MODULUS;
  }
  return high << 16 | low;
}

static BitWriter startArchive(const Buffer *input, Buffer *out, bool stored) {
  out->size = 0;
  BitWriter writer = bitWriter(out);
  writeBits(&writer, MAGIC, 16);
  writeBits(&writer, stored, 8);
  writeBits(&writer, (uint32_t)input->size, 24);
  writeBits(&writer, checksum(input), 32);
  return writer;
}

static void writeTokens(BitWriter *writer, const Token *tokens, size_t count,
                        PackStats *stats) {
  uint32_t counts[SYMBOL_COUNT] = {0};
  for (size_t i = 0; i < count; i++)
    counts[tokenSymbol(tokens[i])]++;
  Huffman code;
  huffmanBuild(&code, counts);
  huffmanSave(&code, writer);
  for (size_t i = 0; i < count; i++) {
    huffmanWrite(&code, writer, tokenSymbol(tokens[i]));
    if (isMatch(tokens[i])) {
      writeBits(writer, tokens[i].distance, WINDOW_BITS);
      stats->matches++;
    } else {
      stats->literals++;
    }
  }
}

PackStats archivePack(const Buffer *input, Buffer *out) {
  PackStats stats = {0};
  Token *tokens = calloc(input->size + 1, sizeof *tokens);
  if (!tokens)
    abort();
  BitWriter writer = startArchive(input, out, false);
  writeTokens(&writer, tokens, lzParse(input, tokens), &stats);
  free(tokens);
  if (out->size >= input->size + HEADER_BYTES) {
    startArchive(input, out, true);
    bufferAppend(out, input->data, input->size);
    stats.stored = true;
  }
  return stats;
}

static bool readTokens(BitReader *reader, Buffer *out, size_t size) {
  Huffman code;
  if (!huffmanLoad(&code, reader))
    return false;
  while (out->size < size) {
    int symbol = huffmanRead(&code, reader);
    Token token = {(uint16_t)symbol, 0};
    if (symbol >= 256) {
      token.value = (uint16_t)(symbol - 256 + MIN_MATCH);
      token.distance = (uint16_t)readBits(reader, WINDOW_BITS);
    }
    if (symbol < 0 || reader->failed || !lzExpand(out, token))
      return false;
  }
  return true;
}

UnpackResult archiveUnpack(const Buffer *archive, Buffer *out) {
  BitReader reader = bitReader(archive);
  if (readBits(&reader, 16) != MAGIC)
    return UNPACK_BAD_MAGIC;
  bool stored = readBits(&reader, 8);
  size_t size = readBits(&reader, 24);
  uint32_t expected = readBits(&reader, 32);
  if (reader.failed)
    return UNPACK_CORRUPT;
  if (stored)
    bufferAppend(out, archive->data + HEADER_BYTES,
                 archive->size - HEADER_BYTES);
  else if (!readTokens(&reader, out, size))
    return UNPACK_CORRUPT;
  if (out->size != size)
    return UNPACK_CORRUPT;
  return checksum(out) == expected ? UNPACK_OK : UNPACK_BAD_CHECKSUM;
}
