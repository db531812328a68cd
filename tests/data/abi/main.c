void note(unsigned), finish(unsigned), _ZN4left5checkEv(void), _ZN5right5checkEv(void);
void on_interrupt(void) {}
void __cxa_pure_virtual(void) {}

int main(void) {
#ifdef __ARM_FP
  *(volatile unsigned *)0xE000ED88 |= 0xF << 20; // Turns the FPU on.
#endif
  _ZN4left5checkEv();
  _ZN5right5checkEv();
  finish(0);
}
