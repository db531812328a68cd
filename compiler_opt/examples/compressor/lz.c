// Finds repeated strings with hash chains and one step of lazy matching.
#include "codec.h"

enum { WINDOW = 1 << WINDOW_BITS, BUCKETS = 1024, MAX_PROBES = 24 };

typedef struct {
  const Buffer *input;
  size_t indexed;
  // Both tables hold a position plus one, so that zero ends a chain.
  uint32_t newest[BUCKETS];
  uint32_t previous[WINDOW];
} Matcher;

static unsigned hashAt(const Matcher *matcher, size_t at) {
  const uint8_t *p = matcher->input->data + at;
  return (p[0] * 961u + p[1] * 31u + p[2]) % BUCKETS;
}

static void indexUpTo(Matcher *matcher, size_t end) {
  while (matcher->indexed < end) {
    size_t at = matcher->indexed++;
    unsigned bucket = hashAt(matcher, at);
    matcher->previous[at % WINDOW] = matcher->newest[bucket];
    matcher->newest[bucket] = (uint32_t)at + 1;
  }
}

static unsigned commonLength(const Buffer *input, size_t earlier, size_t at) {
  unsigned length = 0;
  while (length < MAX_MATCH && at + length < input->size &&
         input->data[earlier + length] == input->data[at + length])
    length++;
  return length;
}

static Token longestMatch(Matcher *matcher, size_t at) {
  Token best = {MIN_MATCH - 1, 0};
  if (at + MIN_MATCH > matcher->input->size)
    return best;
  indexUpTo(matcher, at);
  uint32_t link = matcher->newest[hashAt(matcher, at)];
  for (int probe = 0; link && probe < MAX_PROBES; probe++) {
    size_t earlier = link - 1;
    if (at - earlier >= WINDOW)
      break;
    unsigned length = commonLength(matcher->input, earlier, at);
    if (length > best.value)
      best = (Token){(uint16_t)length, (uint16_t)(at - earlier)};
    link = matcher->previous[earlier % WINDOW];
  }
  return best;
}

size_t lzParse(const Buffer *input, Token *tokens) {
  Matcher matcher = {.input = input};
  size_t count = 0;
  for (size_t at = 0; at < input->size;) {
    Token match = longestMatch(&matcher, at);
    if (isMatch(match) && longestMatch(&matcher, at + 1).value <= match.value) {
      tokens[count++] = match;
      at += match.value;
    } else {
      tokens[count++] = (Token){input->data[at++], 0};
    }
  }
  return count;
}

bool lzExpand(Buffer *out, Token token) {
  if (!isMatch(token)) {
    bufferPush(out, (uint8_t)token.value);
    return true;
  }
  if (token.distance > out->size)
    return false;
  for (unsigned i = 0; i < token.value; i++)
    bufferPush(out, out->data[out->size - token.distance]);
  return true;
}
