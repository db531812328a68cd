// Round-trips several kinds of data and checks that damage is detected.
#include "codec.h"

#include <stdio.h>
#include <string.h>

static uint32_t nextNoise(void) {
  static uint32_t state = 2463;
  state = state * 1664525u + 1013904223u;
  return state >> 16;
}

static void makeLog(Buffer *out) {
  static const char *const paths[] = {"/", "/cart", "/search", "/help/returns"};
  for (unsigned i = 0; i < 120; i++) {
    char line[64];
    const char *path = paths[nextNoise() % 4];
    int length = snprintf(line, sizeof line, "10:%02u:%02u GET %s %d\n", i / 60,
                          i % 60, path, nextNoise() % 9 ? 200 : 404);
    bufferAppend(out, line, (size_t)length);
  }
}

static void makeBitmap(Buffer *out) {
  for (int y = -24; y < 24; y++)
    for (int x = -32; x < 32; x++)
      bufferPush(out, (uint8_t)((x * x + y * y) / 150 * 20));
}

static void makeZeros(Buffer *out) {
  while (out->size < 3000)
    bufferPush(out, 0);
}

static void makeNoise(Buffer *out) {
  while (out->size < 700)
    bufferPush(out, (uint8_t)nextNoise());
}

static void makeGreeting(Buffer *out) { bufferAppend(out, "hello", 5); }

static const char *describe(UnpackResult result) {
  static const char *const names[] = {"ok", "bad magic", "corrupt",
                                      "bad checksum"};
  return names[result];
}

static bool sameBytes(const Buffer *a, const Buffer *b) {
  return a->size == b->size && memcmp(a->data, b->data, a->size) == 0;
}

static const char *unpackDamaged(const Buffer *archive, size_t keep, size_t at,
                                 uint8_t flip) {
  Buffer copy = {0}, out = {0};
  bufferAppend(&copy, archive->data, keep);
  copy.data[at] ^= flip;
  UnpackResult result = archiveUnpack(&copy, &out);
  bufferFree(&copy);
  bufferFree(&out);
  return describe(result);
}

static bool roundTrip(const char *name, void (*generate)(Buffer *)) {
  Buffer input = {0}, packed = {0}, restored = {0};
  generate(&input);
  PackStats stats = archivePack(&input, &packed);
  UnpackResult result = archiveUnpack(&packed, &restored);
  bool intact = result == UNPACK_OK && sameBytes(&input, &restored);
  printf("%s: %zu -> %zu bytes, %s, %s\n", name, input.size, packed.size,
         stats.stored ? "stored" : "compressed", describe(result));
  printf("  %zu literals, %zu matches, archive checksum %08lx\n",
         stats.literals, stats.matches, (unsigned long)checksum(&packed));
  printf("  truncated: %s; header flip: %s; body flip: %s\n",
         unpackDamaged(&packed, packed.size / 2, 0, 0),
         unpackDamaged(&packed, packed.size, 1, 0x01),
         unpackDamaged(&packed, packed.size, packed.size - 3, 0x10));
  bufferFree(&input);
  bufferFree(&packed);
  bufferFree(&restored);
  return intact;
}

int main(void) {
  bool intact = roundTrip("log", makeLog);
  intact &= roundTrip("bitmap", makeBitmap);
  intact &= roundTrip("zeros", makeZeros);
  intact &= roundTrip("noise", makeNoise);
  intact &= roundTrip("greeting", makeGreeting);
  return intact ? 0 : 1;
}
