// Loads a WebAssembly module into the wasm3 interpreter, and calls its two functions.
#include "wasm3.h"
#include <stdio.h>
#include <string.h>

// fib(n) recurses. mix(n) loops n times over a hash that it keeps in memory.
const unsigned char module_bytes[] = {
    0, 'a', 's', 'm', 1, 0, 0, 0,
    1, 6, 1, 0x60, 1, 0x7f, 1, 0x7f,                               // types
    3, 3, 2, 0, 0,                                                 // functions
    5, 3, 1, 0, 1,                                                 // memory
    7, 13, 2, 3, 'f', 'i', 'b', 0, 0, 3, 'm', 'i', 'x', 0, 1,      // exports
    10, 68, 2,                                                     // code
    28, 0, 0x20, 0, 0x41, 2, 0x48, 0x04, 0x7f, 0x20, 0, 0x05, 0x20, 0, 0x41, 1, 0x6b,
    0x10, 0, 0x20, 0, 0x41, 2, 0x6b, 0x10, 0, 0x6a, 0x0b, 0x0b,
    37, 0, 0x03, 0x40, 0x41, 0, 0x41, 0, 0x28, 2, 0, 0x41, 31, 0x6c, 0x20, 0, 0x73, 0x36, 2,
    0, 0x20, 0, 0x41, 1, 0x6b, 0x22, 0, 0x0d, 0, 0x0b, 0x41, 0, 0x28, 2, 0, 0x01, 0x01, 0x0b};

static M3Result call(IM3Runtime runtime, const char *name, int argument) {
  IM3Function function;
  int result = 0;
  M3Result error = m3_FindFunction(&function, runtime, name);
  error = error ? error : m3_CallV(function, argument);
  error = error ? error : m3_GetResultsV(function, &result);
  printf("%s(%d) = %d\n", name, argument, result);
  return error;
}

int main(int argc, char **argv) {
  const int is_other = !strcmp(argv[argc - 1], "other");
  IM3Environment environment = m3_NewEnvironment();
  IM3Runtime runtime = m3_NewRuntime(environment, 8192, NULL);
  IM3Module module;
  M3Result error = m3_ParseModule(environment, &module, module_bytes, sizeof module_bytes);
  error = error ? error : m3_LoadModule(runtime, module);
  error = error ? error : call(runtime, "fib", is_other ? 13 : 17);
  error = error ? error : call(runtime, "mix", is_other ? 9000 : 2000);
  m3_FreeRuntime(runtime);
  m3_FreeEnvironment(environment);
  puts(error ? error : "done");
  return error != NULL;
}
