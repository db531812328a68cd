#include "logger.h"

#define UART_DATA (*(volatile uint32_t *)0x4000C000)
#define UART_FLAGS (*(volatile uint32_t *)0x4000C018)

static void put(char letter) {
  while (UART_FLAGS & 0x20)
    ;
  UART_DATA = letter;
}

void put_text(const char *text) {
  while (*text)
    put(*text++);
}

void put_number(int32_t value, int width, int decimals) {
  char digits[16];
  int count = 0;
  uint32_t left = value < 0 ? -(uint32_t)value : value;
  do {
    digits[count++] = '0' + left % 10;
    if (count == decimals)
      digits[count++] = '.';
  } while ((left /= 10) || (decimals && count <= decimals + 1));
  if (value < 0)
    digits[count++] = '-';
  for (; width > count; --width)
    put(' ');
  while (count)
    put(digits[--count]);
}

void put_hex(uint32_t value, int digits) {
  while (digits--)
    put("0123456789abcdef"[value >> 4 * digits & 15]);
}

void put_field(const char *name, int32_t value) {
  put_text(name);
  put('=');
  put_number(value, 0, 0);
  put(' ');
}
