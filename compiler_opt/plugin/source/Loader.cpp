// The library that -fpass-plugin names: STEM.so, beside its STEM.model.
//
// It uses none of LLVM's symbols. It therefore loads into any LLVM, and can say
// that it is in the wrong one before the advisor's code would crash there.
#define LLVM_DISABLE_ABI_BREAKING_CHECKS_ENFORCING 1

#include "Support/Fail.h"
#include "Support/PassPlugin.h"
#include "Unsafe/Releases.h"

#include <atomic>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#define REBUILD "Run `compiler-opt flags --clang=...` for this compiler."

/// Null in any program but lld.
[[gnu::weak]] extern const char
    LldMain asm("_Z8lld_mainiPPcRKN4llvm11ToolContextE");

static char Stem[PATH_MAX];
static void *Library;
static std::atomic<bool> HasRun;
static void (*RegisterPolicy)(llvm::PassBuilder &, const char *Stem);

static void checkVersion() {
  using GetVersion = void (*)(unsigned *, unsigned *, unsigned *);
  // Without this function, a wrong LLVM shows as missing symbols below.
  if (void *Symbol = dlsym(RTLD_DEFAULT, "LLVMGetVersion")) {
    unsigned Major, Minor, Patch;
    reinterpret_cast<GetVersion>(Symbol)(&Major, &Minor, &Patch);
    if (Major != LLVM_VERSION_MAJOR || Minor != LLVM_VERSION_MINOR)
      fail("%s.so was built for LLVM %d.%d, and this is LLVM %u.%u. " REBUILD,
           Stem, LLVM_VERSION_MAJOR, LLVM_VERSION_MINOR, Major, Minor);
  }
}

/// clang loads plugins for a distributed ThinLTO back end, but never runs them.
static void checkThatItRan() {
  FILE *Arguments = HasRun ? nullptr : fopen("/proc/self/cmdline", "r");
  char *Argument = nullptr;
  size_t Size = 0;
  bool IsBackEnd = false, IsForSize = false;
  while (Arguments && getdelim(&Argument, &Size, '\0', Arguments) > 0) {
    IsBackEnd |= strstr(Argument, "-fthinlto-index=") == Argument;
    IsForSize |= !strcmp(Argument, "-Os") || !strcmp(Argument, "-Oz");
  }
  if (IsBackEnd && IsForSize)
    fail("clang ignores plugins under -fthinlto-index. Put `compiler-opt "
         "launch` in front of this command instead.");
}

static void loadAdvisor() {
  Dl_info Self;
  dladdr(reinterpret_cast<void *>(&loadAdvisor), &Self);
  const char *Path = Self.dli_fname;
  snprintf(Stem, sizeof Stem, "%.*s", int(strlen(Path) - strlen(".so")), Path);
  checkVersion();

  const char *Slash = strrchr(Path, '/');
  char Advisor[PATH_MAX];
  snprintf(Advisor, sizeof Advisor, "%.*s" ADVISOR_FILE,
           Slash ? int(Slash + 1 - Path) : 0, Path);
  Library = dlopen(Advisor, RTLD_NOW);
  void *Entry = Library ? dlsym(Library, "registerPolicy") : nullptr;
  if (!Entry)
    fail("cannot load the advisor that was built for LLVM %d (%s). " REBUILD,
         LLVM_VERSION_MAJOR, dlerror());
  RegisterPolicy = reinterpret_cast<decltype(RegisterPolicy)>(Entry);
  atexit(checkThatItRan);
}

static void loadAdvisorOnce() {
  static pthread_once_t Once = PTHREAD_ONCE_INIT;
  pthread_once(&Once, loadAdvisor);
}

/// wasm-ld only loads us, and calls nothing.
[[gnu::constructor]] static void startInLld() {
  if (!&LldMain)
    return;
  loadAdvisorOnce();
  reinterpret_cast<void (*)(const char *)>(dlsym(Library, "hookWasmLink"))(
      Stem);
}

extern "C" llvm::PassPluginLibraryInfo llvmGetPassPluginInfo() {
  loadAdvisorOnce();
  return {LLVM_PLUGIN_API_VERSION, "compiler_opt", LLVM_VERSION_STRING,
          [](llvm::PassBuilder &Builder) {
            HasRun = true;
            RegisterPolicy(Builder, Stem);
          }};
}
