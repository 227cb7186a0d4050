// Switches flush-to-zero for the calling thread, as a library built with -ffast-math does.
extern "C" void set_flush_to_zero(int on) {
#ifdef __x86_64__
  const unsigned flags = 0x8040;
  __builtin_ia32_ldmxcsr((__builtin_ia32_stmxcsr() & ~flags) | (on ? flags : 0));
#else
  const unsigned long flag = 1 << 24;
  unsigned long control;
  asm volatile("mrs %0, fpcr" : "=r"(control));
  asm volatile("msr fpcr, %0" : : "r"((control & ~flag) | (on ? flag : 0)));
#endif
}
