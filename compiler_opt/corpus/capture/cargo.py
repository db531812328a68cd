"""Captures a Cargo build, whose LTO must happen in lld for us to reach it."""

import json
import os
import re
import shlex
import shutil
import time
from collections.abc import Sequence
from pathlib import Path

from compiler_opt.base.console import note, warn
from compiler_opt.base.errors import UserError
from compiler_opt.binary.sizes import measure
from compiler_opt.corpus.capture.build import run_build, run_to_end
from compiler_opt.corpus.capture.recorder import FOLDER_VARIABLE
from compiler_opt.corpus.capture.records import Records
from compiler_opt.toolchain.cargo_config import displaced_rustflags, targets_of
from compiler_opt.toolchain.rust import clang_for_rustc, lto_in_lld

# Unlike RUSTFLAGS, a wrapper adds to the flags that the user has set anywhere. What
# Cargo builds only to run it itself is not recorded.
_WRAPPER = f"""#!/bin/sh
case " $* " in
*" --crate-name build_script_"* | *" --crate-type proc-macro "*)
  unset {FOLDER_VARIABLE} ;;
esac
exec "$@" """


def is_cargo(command: Sequence[str]) -> bool:
    return bool(command) and os.path.basename(command[0]) == "cargo"


def run_cargo(command: Sequence[str], records: Records) -> int:
    """Builds as it is, for a size to compare with, and then with LTO in lld."""
    if any(word.startswith(("--target-dir", "+")) for word in command):
        raise UserError(
            "Leave out cargo's --target-dir, since the capture builds in a folder of "
            "its own. For +TOOLCHAIN, set RUSTUP_TOOLCHAIN."
        )
    if not shutil.which(command[0]):
        raise UserError(f"Cannot run the build: there is no program '{command[0]}'.")
    for target_name in targets_of(command, Path.cwd()):
        if "-linux-" not in target_name:
            raise UserError(
                f"Cargo builds for {target_name}, and we reach Rust code only where it "
                "links through a C compiler, as on Linux. Nothing was built."
            )
    displaced_rustflags(Path.cwd())  # Refuses flags that a result could not join.
    flags = lto_in_lld(clang_for_rustc(command[0]))
    target, own = records.folder / "target", records.folder / "own"
    places = dict.fromkeys(("CARGO_TARGET_DIR", "CARGO_BUILD_BUILD_DIR"), str(target))
    note("Building as Cargo does now...")
    started = time.monotonic()
    if status := run_to_end(command, {**os.environ, **places}):
        return status
    seconds = round(time.monotonic() - started, 2)
    invocation = {"argv": list(command), "directory": os.getcwd()}
    target.mkdir(exist_ok=True)
    target.rename(own)
    wrapper = records.folder / "rustc-wrapper"
    wrapper.write_bytes(os.fsencode(f"{_WRAPPER}{shlex.join(flags)}\n"))
    wrapper.chmod(0o755)
    note("Building again, with LTO in lld...")
    if status := run_build(command, records, {**places, "RUSTC_WRAPPER": str(wrapper)}):
        warn("LTO in lld works only for Linux targets that link through a C compiler.")
    links = [r for r in records.all("link") if Path(r["output"]).is_relative_to(target)]
    for output in (Path(link["output"]) for link in links):
        if (before := own / output.relative_to(target)).is_file():
            records.add(
                "cargo",
                output=str(output),
                name=re.sub(r"-[0-9a-f]{16}\b", "", output.name),
                own_bytes=measure(before).whole.flash,
                driver=records.keep(json.dumps(invocation).encode()),
                seconds=seconds,
            )
    if any(re.search(r"plugin-opt=O[013]", " ".join(r["arguments"])) for r in links):
        warn(
            'this profile is not for size. Set opt-level = "z", lto = "fat" and '
            "codegen-units = 1 in Cargo.toml, which saves more than a search can."
        )
    return status
