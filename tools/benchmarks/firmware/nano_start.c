// Starts newlib's own start-up code on a Cortex-M, and turns on the FPU if there is one.
extern char __stack[];
void _start(void);

static void reset(void) {
#ifdef __ARM_FP
  *(volatile unsigned *)0xE000ED88 |= 0xF << 20;
  __asm__ volatile("dsb; isb");
#endif
  _start();
}

__attribute__((section(".vectors"))) void *const vectors[] = {__stack, (void *)reset};
