// The library of an awkward program, and on a board its start-up code.
#define IS_RUNTIME
#include "runtime.h"

static unsigned checksum;
volatile unsigned strays, is_served;

void note(unsigned value) { checksum = (checksum ^ value) * 16777619 + 1; }
unsigned overridden(unsigned value) { return value * 7 + 2; }

#define SINK(n)                                                                \
  void sink##n(unsigned a, unsigned b, unsigned c, unsigned d) {               \
    note(a + 3 * b + 5 * c + 7 * d + n);                                       \
  }
SINK(0) SINK(1) SINK(2) SINK(3)

#ifndef __wasm__
extern const char __start_ramfunc[], __stop_ramfunc[];

IN_RAM unsigned stray(void) {
  const char *caller = __builtin_return_address(0);
  return caller < __start_ramfunc || caller > __stop_ramfunc;
}
#endif

#if __STDC_HOSTED__
#include <stdio.h>
#include <stdlib.h>

void finish(unsigned last) {
  note(last);
  printf("%08x %08x\n", checksum, strays);
  exit(0);
}
#else
#include "board.h"
#endif
