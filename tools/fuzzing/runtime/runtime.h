// What an awkward program uses. It is both C and C++, and needs no library on a
// board.
#pragma once

#include <stdarg.h>

#define NOINLINE __attribute__((noinline))
#define ALIGNED(bytes) __attribute__((aligned(bytes)))
#define IN_RAM __attribute__((section("ramfunc")))
#define ALLOCA(bytes) (unsigned char *)__builtin_alloca(bytes)

#ifdef __cplusplus
extern "C" {
#endif

#if !__STDC_HOSTED__
typedef unsigned jmp_buf[16];
__attribute__((returns_twice)) int setjmp(jmp_buf);
__attribute__((noreturn)) void longjmp(jmp_buf, int);
#elif !defined(__wasm__)
#include <setjmp.h>
#endif

void note(unsigned value);
__attribute__((noreturn)) void finish(unsigned last);
// Counts the calls from outside the section ramfunc.
unsigned stray(void);
unsigned overridden(unsigned value);
void sink0(unsigned, unsigned, unsigned, unsigned);
void sink1(unsigned, unsigned, unsigned, unsigned);
void sink2(unsigned, unsigned, unsigned, unsigned);
void sink3(unsigned, unsigned, unsigned, unsigned);
extern volatile unsigned strays, is_served;

#ifdef __cplusplus
}
#endif

#define check_place() (strays = strays + stray())

#ifdef __riscv
#define HANDLER __attribute__((interrupt("machine"), aligned(4)))
#define REQUEST(on) (*(volatile unsigned *)0x2000000 = (on))
#else
#define HANDLER __attribute__((interrupt))
#define REQUEST(on) (*(volatile unsigned *)0xE000ED04 = (on) << 28)
#endif

#ifndef IS_RUNTIME

__attribute__((weak)) unsigned overridden(unsigned value) { return value; }

// The handler runs while the caller's values are in registers.
static inline void interrupt_me(void) {
  __asm__ volatile("" ::: "memory");
  is_served = 0;
  REQUEST(1u);
  while (!is_served)
    ;
  __asm__ volatile("" ::: "memory");
}

static inline void served(void) {
  REQUEST(0u);
  is_served = 1;
}

static unsigned sum_of(int count, ...) {
  va_list rest;
  va_start(rest, count);
  unsigned sum = 0;
  while (count--)
    sum = sum * 3 + va_arg(rest, unsigned);
  va_end(rest);
  return sum;
}

struct Wide {
  unsigned n[5];
};

static struct Wide turned(struct Wide w) {
  struct Wide result = {{w.n[4], w.n[0], w.n[1] + 1, w.n[2], w.n[3]}};
  return result;
}

#ifndef __wasm__
static void leave_if_odd(jmp_buf place, unsigned value) {
  if (value & 1)
    longjmp(place, 1);
}

static unsigned by_label(unsigned value) {
  static void *const labels[] = {&&even, &&odd};
  goto *labels[value & 1];
even:
  value = value * 5 + 1;
odd:
  return value ^ 77;
}
#endif

#ifdef __cplusplus
inline void throw_if(unsigned value) {
  if ((value & 7) == 3)
    throw value;
}

struct Guard {
  unsigned value;
  ~Guard() { note(value); }
};
#endif

#endif
