"""Turns a recorded clang command line into one that compiles its bitcode."""

import os
import re
from collections.abc import Collection, Sequence

Command = tuple[str, ...]

# The optimiser reads these files, so a corpus keeps copies of them.
PROFILE_FLAGS = frozenset(
    """-fprofile-instrument-use-path -fprofile-sample-use -fprofile-remapping-file
    -fmemory-profile-use""".split()
)
# Each set covers both the driver's spelling and the front end's. First, the flags
# that write more than the object.
_OUTPUTS_WITH_VALUE = frozenset(
    """-o -MF -MT -MQ -MJ -dependency-file -dependency-dot -header-include-file
    -split-dwarf-file -split-dwarf-output -serialize-diagnostic-file
    --serialize-diagnostics -diagnostic-log-file -opt-record-file -opt-record-format
    -opt-record-passes -stack-usage-file""".split()
)
_OUTPUTS = frozenset(
    """-MD -MMD -MP -MG -MV -sys-header-deps -module-file-deps -gsplit-dwarf
    -fembed-bitcode -fembed-bitcode-marker -ftime-trace -fstack-usage -stats-file
    -save-temps -fdepfile-entry -fthin-link-bitcode""".split()
)
# Then those that name the build's own files, which bitcode no longer needs.
_INPUTS_WITH_VALUE = frozenset(
    "-x -include -include-pch -imacros -ivfsoverlay -working-directory".split()
)
_INPUTS = frozenset(
    """-fthinlto-index -fmodule-file -fmodule-map-file -coverage-notes-file
    --warning-suppression-mappings""".split()
)
# A build that already uses a policy must still give a plain baseline.
_POLICY = re.compile(
    r"-fpass-plugin=.*/policy-\w+-llvm\d+\.so|-enable-ml-inliner=.*"
    r"|-inliner-interactive-channel-base=.*"
)


def parse_cmd(data: bytes) -> Command:
    """The arguments in a `.cmd` file, where each ends with a NUL."""
    text = os.fsdecode(data).removesuffix("\n").removesuffix("\r").removesuffix("\0")
    return tuple(text.split("\0")) if text.strip("\0 \t\r\n") else ()


def format_cmd(command: Sequence[str]) -> bytes:
    return b"".join(os.fsencode(arg) + b"\0" for arg in command)


def without_flags(
    command: Sequence[str], flags: Collection[str], with_value: Collection[str] = ()
) -> Command:
    """Drops `flags`, also as `flag=value`, and `with_value` with the next argument."""
    kept: list[str] = []
    args = iter(command)
    for arg in args:
        if arg in with_value:
            if next(args, None) == "-Xclang":
                next(args, None)
        elif arg not in flags and arg.partition("=")[0] not in flags:
            kept.append(arg)
            continue
        if kept[-1:] in (["-Xclang"], ["-mllvm"]):
            kept.pop()
    return tuple(kept)


def without_outputs(command: Sequence[str]) -> Command:
    policy_flags = set(filter(_POLICY.fullmatch, command))
    return without_flags(command, _OUTPUTS | policy_flags, _OUTPUTS_WITH_VALUE)


def without_lto(command: Sequence[str]) -> Command:
    """A -cc1 command that makes an object where `command` made bitcode."""
    dropped = ["-flto", "-flto-unit", "-ffat-lto-objects", "-fwhole-program-vtables"]
    dropped += [
        "-fvirtual-function-elimination",
        "-emit-llvm-uselists",
        "-disable-llvm-passes",
    ]
    kept = without_flags(command, dropped)
    return tuple("-emit-obj" if arg in ("-emit-llvm-bc", "-S") else arg for arg in kept)


def for_replay(command: Sequence[str]) -> Command:
    """The command less its files, to be followed by an input and `-o`."""
    kept = without_flags(without_outputs(command), _INPUTS, _INPUTS_WITH_VALUE)
    return kept if kept[:1] == ("-cc1",) or "-c" in kept else (*kept, "-c")
