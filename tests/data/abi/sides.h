// What one compiler's code passes to the other's. Each side is built from side.cpp.
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

enum Small { One = 1, Two };
enum Wide { Far = 70000 };
struct Tagged { Small small; char letter; Wide wide; wchar_t glyph; int_fast8_t quick; };
struct Bits { unsigned low : 3; int signed_part : 7; Small kind : 2; uint64_t many : 40; };
struct __attribute__((packed)) Packed { char first; uint32_t word; uint16_t half; };
struct Floats { float x, y, z; };
struct Mixed { float ratio; int count; };
struct Pair { double first, second; };

struct Shape {
  virtual int32_t sides() const = 0;
  virtual Floats scaled(float by) const;
  char mark = -3;
};
struct Named {
  virtual uint32_t code(int32_t salt) { return salt + tag; }
  Small tag = Two;
};
struct Square : Shape, Named {
  int32_t sides() const override { return 4; }
  uint32_t code(int32_t salt) override;
};

#define DECLARE(side)                                                        \
  namespace side {                                                           \
  Tagged retag(Tagged, Small);                                               \
  Bits rebit(char, Bits);                                                    \
  Packed repack(Packed, const Packed *);                                     \
  Floats turn(Floats, Mixed, Pair, float);                                   \
  uint32_t sum(int32_t count, ...);                                          \
  uint32_t sum_list(int32_t count, va_list);                                 \
  uint32_t ask(Shape &, Named *, uint32_t (Named::*)(int32_t), int_fast16_t); \
  void check();                                                              \
  }
DECLARE(left)
DECLARE(right)
extern "C" void note(unsigned);
