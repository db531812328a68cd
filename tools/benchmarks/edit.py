"""Measures how much of libsass's saving survives an edit to a tenth of its files.

Each edited file gains a static helper that uses the standard library, and every third
function in it gains a guarded call to that helper.
"""

import argparse
import itertools
import json
import re
import shutil
import sys
import tempfile
from pathlib import Path

from builds import COMPILER_OPT, Build, output_of

from compiler_opt.base.command import add_policy_flag, new_parser, run_command
from compiler_opt.toolchain.clang import identify

_HELPER = """#include <cstdlib>
#include <iostream>
#include <string>
#include <vector>
static void trace_call(const std::string &name, int line) {
  static std::vector<std::string> seen;
  seen.push_back(name + ":" + std::to_string(line));
  std::cerr << seen.size() << ' ' << seen.back() << std::endl;
}
"""
_CALL = '\nif (std::getenv("SASS_TRACE")) trace_call(__func__, __LINE__);'
# A definition's head, at the indentation of a namespace's members.
_FUNCTION = re.compile(
    r"^ {0,4}(?!else)\w[\w:<>*& ]* [\w:*&]+(\(\))?\(.*\)( const)?\s*\{$", re.M
)


def _edited(text: str) -> str:
    turns = itertools.cycle([_CALL, "", ""])
    return _HELPER + _FUNCTION.sub(lambda head: head[0] + next(turns), text)


def _show(label: str, corpus: Path, policy: str) -> int:
    flags = [f"--data_path={corpus}", f"--policy_path={policy}", "--program=sass"]
    result = json.loads(output_of(*COMPILER_OPT, "evaluate", "--json", *flags))
    saved = result["baseline_flash_bytes"] - result["policy_flash_bytes"]
    print(f"{label}: {saved:,} of {result['baseline_flash_bytes']:,} bytes saved")
    print(
        "{applied:,} of the tuning's {lines:,} lines apply".format(**result["tuning"])
    )
    return saved


def _run(flags: argparse.Namespace) -> None:
    build = Build("libsass", identify("clang-22"))
    corpus, source = build.corpus(), next(build.packages().rglob("libsass_src"))
    files = sorted(source.glob("src/*.cpp"))[::10]
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        for file in files:
            (scratch / file.name).write_text(_edited(file.read_text()))
        command = ["clang++-22", "-std=c++11", "-w", "-c", *build.compile_flags.split()]
        command += [f"-I{source}/include", f"-I{source}/src", *(f.name for f in files)]
        output_of(
            *COMPILER_OPT, "capture", "--output_dir=new", "--", *command, cwd=scratch
        )
        edited = shutil.copytree(corpus, scratch / "corpus")
        # The relink cannot match the size that was captured before the edit.
        links = json.loads((edited / "links.json").read_text())
        links["programs"][0]["link"]["had_policy"] = True
        (edited / "links.json").write_text(json.dumps(links))
        for file in files:
            (module,) = edited.rglob(f"{file.name}.bc")
            shutil.copy(scratch / "new" / module.name, module)
        calls = sum((scratch / file.name).read_text().count(_CALL) for file in files)
        print(f"Edited {calls} functions in {', '.join(file.name for file in files)}")
        after = _show("after the edit", edited, flags.policy_path)
    search = json.loads(Path(flags.policy_path, "search.json").read_text())
    before = search["baseline_flash_bytes"] - search["policy_flash_bytes"]
    print(f"{after / before:.1%} of the {before:,} bytes saved before it remain")


def main() -> int:
    parser = new_parser(None, __doc__)
    add_policy_flag(parser)
    return run_command(parser, None, _run)


if __name__ == "__main__":
    sys.exit(main())
