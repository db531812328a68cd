unsigned rotate(unsigned value, int by) { return value << by | value >> (32 - by); }

static unsigned mix(unsigned sum, unsigned value) {
  sum ^= rotate(value * 0xcc9e2d51u, 15) * 0x1b873593u;
  return rotate(sum, 13) * 5 + 0xe6546b64u;
}

static unsigned fold(unsigned sum) { return (sum ^ sum >> 16) * 0x85ebca6bu; }

unsigned checksum(const int *values, unsigned long count) {
  unsigned sum = fold(count);
  for (unsigned long i = 0; i < count; ++i)
    sum = mix(sum, values[i]);
  return fold(mix(sum, count));
}
