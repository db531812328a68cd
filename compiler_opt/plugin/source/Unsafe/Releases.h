// The one guard for all that this folder assumes of LLVM's private parts. To
// add a release, check each file here against its sources, and run the tests
// and tools/fuzzing/awkward.py with it.
#pragma once

#include "llvm/Config/llvm-config.h"

#if LLVM_VERSION_MAJOR != 19 && LLVM_VERSION_MAJOR != 22
#error "it is tested with LLVM 19 and 22 alone. Name one of those with --clang."
#endif

/// Whether a plugin can add to the code generator.
#define HAS_CODEGEN_HOOKS (LLVM_VERSION_MAJOR == 22)
