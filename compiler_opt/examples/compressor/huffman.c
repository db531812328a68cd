// Builds, stores and decodes length-limited canonical Huffman codes.
#include "codec.h"

#include <string.h>

typedef struct {
  uint32_t weight;
  int parent;
} Node;

static int takeLightest(Node *nodes, int count, int parent) {
  int best = -1;
  for (int i = 0; i < count; i++)
    if (nodes[i].weight && nodes[i].parent < 0 &&
        (best < 0 || nodes[i].weight < nodes[best].weight))
      best = i;
  nodes[best].parent = parent;
  return best;
}

static unsigned depthOf(const Node *nodes, int index) {
  unsigned depth = 0;
  for (; nodes[index].parent >= 0; index = nodes[index].parent)
    depth++;
  return depth;
}

static bool chooseLengths(Huffman *code, const uint32_t *counts,
                          unsigned flatten) {
  Node nodes[2 * SYMBOL_COUNT];
  int roots = 0;
  for (int i = 0; i < SYMBOL_COUNT; i++) {
    nodes[i] = (Node){counts[i] ? ((counts[i] - 1) >> flatten) + 1 : 0, -1};
    roots += counts[i] != 0;
  }
  for (int next = SYMBOL_COUNT; roots > 1; next++, roots--) {
    int left = takeLightest(nodes, next, next);
    int right = takeLightest(nodes, next, next);
    nodes[next] = (Node){nodes[left].weight + nodes[right].weight, -1};
  }
  for (int i = 0; i < SYMBOL_COUNT; i++) {
    unsigned depth = depthOf(nodes, i);
    if (depth > MAX_CODE_BITS)
      return false;
    code->lengths[i] = (uint8_t)(counts[i] && depth == 0 ? 1 : depth);
  }
  return true;
}

static bool assignCodes(Huffman *code) {
  unsigned next = 0, rank = 0;
  memset(code->perLength, 0, sizeof code->perLength);
  for (unsigned length = 1; length <= MAX_CODE_BITS; length++, next <<= 1) {
    for (uint16_t symbol = 0; symbol < SYMBOL_COUNT; symbol++) {
      if (code->lengths[symbol] != length)
        continue;
      code->codes[symbol] = (uint16_t)next++;
      code->sorted[rank++] = symbol;
      code->perLength[length]++;
    }
    if (next > 1u << length)
      return false;
  }
  return true;
}

void huffmanBuild(Huffman *code, const uint32_t *counts) {
  unsigned flatten = 0;
  while (!chooseLengths(code, counts, flatten))
    flatten++;
  assignCodes(code);
}

void huffmanSave(const Huffman *code, BitWriter *writer) {
  for (unsigned at = 0, run; at < SYMBOL_COUNT; at += run) {
    run = 1;
    while (at + run < SYMBOL_COUNT &&
           code->lengths[at + run] == code->lengths[at])
      run++;
    writeBits(writer, code->lengths[at], 4);
    writeGamma(writer, run);
  }
}

bool huffmanLoad(Huffman *code, BitReader *reader) {
  for (unsigned at = 0; at < SYMBOL_COUNT;) {
    int length = (int)readBits(reader, 4);
    uint32_t run = readGamma(reader);
    if (reader->failed || run > SYMBOL_COUNT - at)
      return false;
    memset(code->lengths + at, length, run);
    at += run;
  }
  return assignCodes(code);
}

int huffmanRead(const Huffman *code, BitReader *reader) {
  unsigned offset = 0, rank = 0;
  for (unsigned length = 1; length <= MAX_CODE_BITS; length++) {
    offset = offset * 2 + readBits(reader, 1);
    if (offset < code->perLength[length])
      return code->sorted[rank + offset];
    offset -= code->perLength[length];
    rank += code->perLength[length];
  }
  return -1;
}
