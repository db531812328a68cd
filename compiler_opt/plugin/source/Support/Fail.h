// Ends the compile with one error, and without LLVM's crash report.
#pragma once

#include <dlfcn.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

[[noreturn, gnu::format(printf, 1, 2)]] inline void fail(const char *Format,
                                                         ...) {
  // Never unlocked: of ThinLTO's threads, only the first to fail speaks.
  static pthread_mutex_t First = PTHREAD_MUTEX_INITIALIZER;
  pthread_mutex_lock(&First);
  char Message[8192];
  va_list Arguments;
  va_start(Arguments, Format);
  vsnprintf(Message, sizeof Message, Format, Arguments);
  va_end(Arguments);
  fprintf(stderr, "error: compiler_opt: %s\n", Message);
  // llvm::sys::RunInterruptHandlers deletes half-written outputs. The loader
  // cannot link to it, because it must load into any LLVM.
  if (void *CleanUp =
          dlsym(RTLD_DEFAULT, "_ZN4llvm3sys20RunInterruptHandlersEv"))
    reinterpret_cast<void (*)()>(CleanUp)();
  _exit(1);
}
