import re

import pytest

from compiler_opt.binary.sizes import measure
from compiler_opt.plugin.library import compile_flags, plugin_for
from compiler_opt.recipe.recipe import Recipe
from compiler_opt.toolchain.clang import identify
from tests.support import run

CALLERS = "\n".join(
    f"""[[gnu::noinline]] ATTRIBUTE long caller{n}(Shape *shape, long x) {{
      Guard guard{{{n}}};
      report("a repeated text", 5, -3, 123456);
      x = shape->scale(x + {n}, 0x1234567, 77);
      return total += x;
    }}"""
    for n in range(8)
)
SOURCE = f"""
#include <cstdio>
#include <execinfo.h>
thread_local long total;
struct Guard {{ int n; [[gnu::noinline]] ~Guard() {{ std::printf("left %d ", n); }} }};
struct Shape {{ virtual long scale(long, long, long); }};
[[gnu::noinline]] void report(const char *text, long a, long b, long c) {{
  void *frames[64];
  std::printf("%s %ld %ld %ld, %d deep\\n", text, a, b, c, backtrace(frames, 64));
}}
long Shape::scale(long x, long by, long plus) {{
  if (x % 3 == 0) throw x;
  return x * by + plus;
}}
{CALLERS}
int main() {{
  Shape shape, *volatile hidden = &shape;
  long (*all[])(Shape *, long) = {{{", ".join(f"caller{n}" for n in range(8))}}};
  for (auto caller : all)
    try {{ std::printf("%ld\\n", caller(hidden, 1)); }}
    catch (long thrown) {{ std::printf("caught %ld\\n", thrown); }}
}}
"""


def built(folder, *flags, outlines=True, attribute=""):
    sweeps = frozenset(["outline-calls"] * outlines)
    recipe = Recipe().changed(over_heuristic=True, flags=sweeps)
    library = plugin_for(identify("clang-22")).install(recipe, folder)
    program = folder / f"program{len(list(folder.iterdir()))}"
    command = ["clang++-22", "-Oz", "-xc++", "-", f"-DATTRIBUTE={attribute}", *flags]
    run(*command, *compile_flags(library), "-o", program, input=SOURCE)
    return program


def is_outlined(program):
    return "compiler_opt.outlined" in run("llvm-nm-22", program).stdout


@pytest.mark.parametrize(
    "flags",
    [[], ["-fno-omit-frame-pointer"], ["-fPIC", "-fno-plt"], ["-fcf-protection"]],
)
def test_outlined_calls_throw_and_unwind_as_they_did(tmp_path, flags):
    plain, small = (built(tmp_path, *flags, outlines=each) for each in (False, True))
    assert is_outlined(small)
    assert measure(small).whole.flash < measure(plain).whole.flash
    assert "left 2 caught 3" in run(plain).stdout == run(small).stdout
    listings = (run("llvm-objdump-22", "-d", each).stdout for each in (plain, small))
    assert len({listing.count("endbr64") for listing in listings}) == 1


def test_one_unwind_entry_covers_all_that_is_outlined(tmp_path):
    program = built(tmp_path)
    symbols = run("llvm-nm-22", "-S", program).stdout
    found = re.search(r"(\w+) (\w+) t compiler_opt.outlined", symbols)
    start, size = (int(number, 16) for number in found.groups())
    entries = run("llvm-dwarfdump-22", "--eh-frame", program).stdout
    assert f"pc={start:08x}...{start + size:08x}" in entries
    code = run(
        "llvm-objdump-22", "--disassemble-symbols=compiler_opt.outlined", program
    )
    assert "jmp" in code.stdout and not re.search(
        r"%rsp|\t(push|pop|call)", code.stdout
    )


def test_debug_info_changes_no_code_and_is_valid(tmp_path):
    plain, described = (built(tmp_path, "-fuse-ld=lld", g) for g in ("-g0", "-g"))
    assert measure(plain).whole == measure(described).whole
    assert "No errors" in run("llvm-dwarfdump-22", "--verify", described).stdout


@pytest.mark.parametrize(
    ("flag", "attribute"),
    [
        ("-mretpoline", ""),
        ("-mharden-sls=all", ""),
        ("-fzero-call-used-regs=used", ""),
        ("-O2", ""),
        ("-Oz", '[[gnu::section("in_ram")]]'),
    ],
)
def test_guarded_placed_and_fast_code_is_left_alone(tmp_path, flag, attribute):
    assert not is_outlined(built(tmp_path, flag, attribute=attribute))
