// Match finding, Huffman codes and the archive format built on them.
#ifndef CODEC_H
#define CODEC_H

#include "bitio.h"

enum {
  MIN_MATCH = 3,
  MAX_MATCH = 34,
  WINDOW_BITS = 11,
  SYMBOL_COUNT = 256 + MAX_MATCH - MIN_MATCH + 1,
  MAX_CODE_BITS = 15
};

// A literal byte when distance is zero, otherwise a match of length `value`.
typedef struct {
  uint16_t value, distance;
} Token;

static inline bool isMatch(Token token) { return token.distance != 0; }
static inline unsigned tokenSymbol(Token token) {
  return isMatch(token) ? 256u + token.value - MIN_MATCH : token.value;
}

// `tokens` needs room for one token per input byte.
size_t lzParse(const Buffer *input, Token *tokens);
bool lzExpand(Buffer *out, Token token);

typedef struct {
  uint8_t lengths[SYMBOL_COUNT];
  uint16_t codes[SYMBOL_COUNT];
  uint16_t sorted[SYMBOL_COUNT];
  uint16_t perLength[MAX_CODE_BITS + 1];
} Huffman;

void huffmanBuild(Huffman *code, const uint32_t *counts);
void huffmanSave(const Huffman *code, BitWriter *writer);
bool huffmanLoad(Huffman *code, BitReader *reader);
int huffmanRead(const Huffman *code, BitReader *reader);

static inline void huffmanWrite(const Huffman *code, BitWriter *writer,
                                unsigned symbol) {
  writeBits(writer, code->codes[symbol], code->lengths[symbol]);
}

typedef enum {
  UNPACK_OK,
  UNPACK_BAD_MAGIC,
  UNPACK_CORRUPT,
  UNPACK_BAD_CHECKSUM
} UnpackResult;

typedef struct {
  size_t literals, matches;
  bool stored;
} PackStats;

// Inputs are limited to 16 MiB; outputs must start empty.
PackStats archivePack(const Buffer *input, Buffer *out);
UnpackResult archiveUnpack(const Buffer *archive, Buffer *out);
uint32_t checksum(const Buffer *buffer);

#endif
