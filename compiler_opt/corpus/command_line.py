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
    -opt-record-passes -stack-usage-file -gen-cdb-fragment-path -module-dependency-dir
    -index-store-path -as-secure-log-file""".split()
)
_OUTPUTS = frozenset(
    """-MD -MMD -MP -MG -MV -sys-header-deps -module-file-deps -gsplit-dwarf
    -fembed-bitcode -fembed-bitcode-marker -ftime-trace -fstack-usage -stats-file
    -save-temps --save-temps -save-stats --save-stats -stats-file-append
    -fdepfile-entry -fthin-link-bitcode -fmodule-output -fmodules-reduced-bmi
    -fexperimental-modules-reduced-bmi -fproc-stat-report -fsave-optimization-record
    -foptimization-record-file -foptimization-record-passes -emit-symbol-graph
    --symbol-graph-dir --emit-extension-symbol-graphs -info-output-file
    -ir-dump-directory -print-on-crash-path -lto-pass-remarks-output
    -coverage-notes-file""".split()
)
# Then those that only the front end uses, many of which name the build's files.
_INPUTS_WITH_VALUE = frozenset(
    """-x -include -include-pch -imacros -ivfsoverlay -working-directory -I -D -U -F
    -isystem -isystem-after -iquote -idirafter -isysroot -iframework -iwithsysroot
    -iprefix -iwithprefix -iwithprefixbefore -c-isystem -cxx-isystem -objc-isystem
    -objcxx-isystem -internal-isystem -internal-externc-isystem -internal-iframework
    -resource-dir -main-file-name -dumpdir -dwarf-debug-flags -record-command-line
    -fdebug-compilation-dir -coverage-data-file --sysroot""".split()
)
_INPUTS = frozenset(
    """-fthinlto-index -fmodule-file -fmodule-map-file
    --warning-suppression-mappings -fdebug-compilation-dir -fcoverage-compilation-dir
    -ffile-compilation-dir -fdebug-prefix-map -fmacro-prefix-map -ffile-prefix-map
    -fcoverage-prefix-map -coverage-data-file -object-file-name -fmodules-cache-path
    -fprebuilt-module-path -fcrash-diagnostics-dir --embed-dir --sysroot""".split()
)
_JOINED_INPUT = re.compile("-(I|D|isystem|iquote).")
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


def applies_policy(command: Sequence[str]) -> bool:
    return any(map(_POLICY.fullmatch, command))


def without_policy(command: Sequence[str]) -> Command:
    return without_flags(command, set(filter(_POLICY.fullmatch, command)))


def without_side_outputs(command: Sequence[str]) -> Command:
    """It then writes nothing but what a new `-o` names."""
    return without_flags(command, _OUTPUTS, _OUTPUTS_WITH_VALUE)


def without_outputs(command: Sequence[str]) -> Command:
    return without_side_outputs(without_policy(command))


def without_lto(command: Sequence[str], *, keep_front_end: bool = False) -> Command:
    """A -cc1 command that makes an object where `command` made bitcode.

    With `keep_front_end`, its front end still emits what LTO needs to know of classes.
    """
    dropped = [
        "-flto",
        "-ffat-lto-objects",
        "-emit-llvm-uselists",
        "-disable-llvm-passes",
    ]
    if not keep_front_end:
        dropped += [
            "-flto-unit",
            "-fwhole-program-vtables",
            "-fvirtual-function-elimination",
        ]
    kept = without_flags(command, dropped)
    return tuple("-emit-obj" if arg in ("-emit-llvm-bc", "-S") else arg for arg in kept)


def without_front_end(command: Sequence[str]) -> Command:
    kept = without_flags(command, _INPUTS, _INPUTS_WITH_VALUE)
    return without_flags(kept, set(filter(_JOINED_INPUT.match, kept)))


def for_replay(command: Sequence[str]) -> Command:
    """The command less its files, to be followed by an input and `-o`."""
    kept = without_outputs(without_front_end(command))
    # Only the front end knows this flag. Some tools leave out the word that selects it.
    if "-triple" in kept and kept[0] != "-cc1" and "-Xclang" not in kept:
        return ("-cc1", *kept)
    return kept if kept[:1] == ("-cc1",) or "-c" in kept else (*kept, "-c")
