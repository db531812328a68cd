// Preloaded into every process of a build. It hands each compiler, linker and
// objcopy over to recorder.py, however the build names or finds it.
#define _GNU_SOURCE
#include <fcntl.h>
#include <limits.h>
#include <regex.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <unistd.h>

// They export these for their plugins, whatever their files are called.
extern const char ClangMain __asm__("_Z10clang_mainiPPcRKN4llvm11ToolContextE")
    __attribute__((weak));
extern const char LldMain __asm__("_Z8lld_mainiPPcRKN4llvm11ToolContextE")
    __attribute__((weak));

// How autoconf, CMake and Meson name the programs that they try a compiler on.
static const char Trials[] =
    "(^|/)conftest(\\.|$)|/meson-private(/|$)|"
    "/CMakeFiles/(CMakeTmp|CMakeScratch|[^/]*/CompilerId)";

static int anyMatches(const char *Pattern, char **Texts) {
  regex_t Compiled;
  if (regcomp(&Compiled, Pattern, REG_EXTENDED | REG_NOSUB))
    return 0;
  while (*Texts && regexec(&Compiled, *Texts, 0, NULL, 0))
    ++Texts;
  regfree(&Compiled);
  return *Texts != NULL;
}

static char *kindOf(char *Program) {
  char *Name[] = {strrchr(Program, '/') + 1, NULL};
  if (&ClangMain ||
      anyMatches("(^|-)clang(\\+\\+)?(-[0-9.]+)?(\\.real)?$", Name))
    return "clang";
  if (&LldMain || anyMatches("(^|-)(ld|lld|mold)(\\.[a-z]+)?(-[0-9]+)?$", Name))
    return "linker";
  if (anyMatches("(^|-)(objcopy|strip)(-[0-9]+)?$", Name))
    return "editor";
  if (anyMatches("(^|-)(gcc|g\\+\\+|cc|c\\+\\+)(-[0-9.]+)?$", Name))
    return "gcc";
  // Its driver has been recorded, unless that has a name that we do not know.
  return !getenv("COMPILER_OPT_GCC") && anyMatches("^cc1(plus)?$", Name) ? "cc1"
                                                                         : NULL;
}

// glibc passes a constructor the program's arguments.
__attribute__((constructor)) static void intercept(int Argc, char **Argv) {
  char *Folder = getenv("COMPILER_OPT_CAPTURE");
  char *Python = getenv("COMPILER_OPT_PYTHON");
  char Path[PATH_MAX] = "";
  if (!Folder || !Python || readlink("/proc/self/exe", Path, PATH_MAX - 1) < 0)
    return;
  char *Kind = kindOf(Path);
  if (!Kind)
    return;
  // The recorder started this one. What this one starts is still of interest.
  if (getenv("COMPILER_OPT_RECORDED")) {
    unsetenv("COMPILER_OPT_RECORDED");
    return;
  }
  // There are thousands of trials, so they are counted without starting Python.
  if (anyMatches(Trials, Argv) ||
      (getcwd(Path, PATH_MAX) && anyMatches(Trials, (char *[]){Path, NULL}))) {
    snprintf(Path, PATH_MAX, "%s/trial-XXXXXX", Folder);
    close(mkstemp(Path));
    unsetenv("COMPILER_OPT_CAPTURE");
    return;
  }
  snprintf(Path, PATH_MAX, "%s/start.py", Folder);
  char *Head[] = {Python, "-I", "-S", Path, Kind, (char *)getauxval(AT_EXECFN)};
  char **Command = malloc(sizeof Head + (Argc + 1) * sizeof *Argv);
  memcpy(mempcpy(Command, Head, sizeof Head), Argv, (Argc + 1) * sizeof *Argv);
  // Ctrl-C waits until the recorder can end without a traceback.
  sigset_t Interrupt, Before;
  sigemptyset(&Interrupt);
  sigaddset(&Interrupt, SIGINT);
  sigprocmask(SIG_BLOCK, &Interrupt, &Before);
  if (!access(Path, R_OK))
    execv(Python, Command);
  sigprocmask(SIG_SETMASK, &Before, NULL);
  // The tool runs unrecorded, and the capture learns of that from this file.
  snprintf(Path, PATH_MAX, "%s/was-seen", Folder);
  unlink(Path);
}
