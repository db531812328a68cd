#include "logger.h"

extern uint32_t data_image[], data_start[], data_end[], bss_end[], stack_top[];

enum { Paint = 0x5AA55AA5, Exit = 0x18, Success = 0x20026, Failure = 0x20023 };

// QEMU ends on this semihosting call.
static void leave(uint32_t reason) {
  register uint32_t operation __asm__("r0") = Exit,
                              argument __asm__("r1") = reason;
  for (;;)
    __asm__ volatile("bkpt 0xAB" : : "r"(operation), "r"(argument));
}

void fault(void) {
  put_text("fault\n");
  leave(Failure);
}

void reset(void) {
  volatile uint32_t *word = data_start;
  uint32_t *in_use;
  __asm__ volatile("mov %0, sp" : "=r"(in_use));
  for (const uint32_t *from = data_image; word < data_end;)
    *word++ = *from++;
  while (word < bss_end)
    *word++ = 0;
  while (word < in_use)
    *word++ = Paint;
  int status = main();
  for (word = bss_end; *word == Paint;)
    ++word;
  put_field("stack", (stack_top - word) * sizeof *word);
  put_text("\n");
  leave(status ? Failure : Success);
}

__attribute__((section(".vectors"),
               used)) static const void *const vectors[] = {
    stack_top, reset, fault, fault, fault, fault, fault};
