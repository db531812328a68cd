// left.cpp and right.cpp include this, with SELF and OTHER defined.
#include "sides.h"

namespace SELF {
Tagged retag(Tagged old, Small small) {
  return {small, char(old.letter - 1), old.wide, wchar_t(old.glyph + 1), old.quick};
}
Bits rebit(char step, Bits old) {
  return {old.low + 1u, old.signed_part - step, Two, old.many * 3};
}
Packed repack(Packed old, const Packed *more) {
  return {more->first, old.word + more[1].word, uint16_t(old.half + more[1].half)};
}
Floats turn(Floats old, Mixed mixed, Pair pair, float last) {
  return {old.z + mixed.ratio, old.x + mixed.count, float(pair.second - pair.first) + last};
}
uint32_t sum_list(int32_t count, va_list rest) {
  uint32_t total = 0;
  while (count--) {
    total = total * 5 + va_arg(rest, int);
    total += uint32_t(va_arg(rest, double));
    total += va_arg(rest, long long) >> 20;
    total += va_arg(rest, Packed).word;
  }
  return total;
}
uint32_t sum(int32_t count, ...) {
  va_list rest;
  va_start(rest, count);
  uint32_t total = OTHER::sum_list(count, rest);
  va_end(rest);
  return total;
}
uint32_t ask(Shape &shape, Named *named, uint32_t (Named::*member)(int32_t), int_fast16_t n) {
  return shape.sides() + shape.mark + int(shape.scaled(n).y) + (named->*member)(7);
}

void check() {
  note(sizeof(Tagged) + 3 * sizeof(Bits) + 5 * sizeof(Square) + 7 * sizeof(int_fast16_t));
  const Tagged tagged = OTHER::retag({One, '\0', Far, L'x', 9}, Two);
  note(tagged.small + tagged.letter + tagged.wide + tagged.glyph + tagged.quick);
  const Bits bits = OTHER::rebit(9, {5, -20, One, 1ull << 35});
  note(bits.low + bits.signed_part + bits.kind + (bits.many >> 30));
  const Packed two[] = {{1, 2, 3}, {4, 0x5060708, 9}};
  const Packed packed = OTHER::repack({7, 0x10000, 11}, two);
  note(packed.first + packed.word + packed.half);
  const Floats floats = OTHER::turn({1.5f, 2, 8}, {0.5f, 3}, {1, 65}, 0.25f);
  note(int(4 * floats.x) + int(64 * floats.y) + int(1024 * floats.z));
  note(OTHER::sum(2, 3, 40.5, 5ll << 33, two[1], -6, 7.0, 8ll << 21, two[0]));
  Square square;
  note(OTHER::ask(square, &square, &Named::code, 6));
}
} // namespace SELF
