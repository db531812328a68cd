"""Reads and rewrites a linker's command line."""

import functools
import os
import re
from collections.abc import Collection, Sequence
from pathlib import Path

# Options that write files other than the program, or strip the symbols that
# reports use. None of them changes the program's `text` size.
_DROPPED_WITH_VALUE = re.compile(
    r"--?(o|output|Map|dependency-file|reproduce|out-implib|thinlto-cache-dir"
    r"|why-extract|print-archive-stats|print-symbol-order|opt-remarks-filename"
    r"|lto-obj-path|time-trace-file|error-handling-script)"
)
_JOINED_OUTPUT = re.compile(
    r"(?:-o(?!rphan-handling|ut-implib)|--output=)(.+)", re.DOTALL
)
_DROPPED = re.compile(
    _DROPPED_WITH_VALUE.pattern
    + r"=.*|--?(s|strip-all|M|print-map|t|trace|verbose|(save-temps|time-trace).*"
    r"|thinlto-emit-\w+-files|plugin-opt=(dwo_dir|obj-path|cache-dir|save-temps).*)|"
    + _JOINED_OUTPUT.pattern,
    re.DOTALL,
)
# What follows is LLVM's, and may look like one of the linker's, as -outliner-x does.
_LLVM_OPTION = ("-mllvm", "--mllvm")
# For GNU's linkers it only strips. lld also exports less.
_RETAINED_SYMBOLS = re.compile(r"--?retain-symbols-file(=.*)?", re.DOTALL)
_POLICY = re.compile(r"--?load(-pass-plugin)?=.*/policy-\w+-llvm\d+\.so", re.DOTALL)
_POLICY_CACHE_KEY = re.compile(r"-ml-inliner-model-selector=policy-\w+-llvm\d+")
# A file that has the name of one of their values is there by chance.
_NAMES_NO_INPUT = re.compile(
    r"--?(dynamic-linker|I|soname|h|e|entry|u|undefined|l|m|z|wrap|defsym|init|fini)"
)
_MOST_LINKER_BYTES = 1 << 30
# Their values end up in the program, so they must stay as they are.
KEPT_VERBATIM = re.compile(r"--?(dynamic-linker|I|rpath|R|soname|h)")
_WITH_PATH = re.compile(r"(-L|-T|--?[\w-]+=(?:[\w-]+=)?|)(/.*)", re.DOTALL)
_FOLDER_OPTIONS = ("-L", "--library-path", "--sysroot", "-rpath-link", "--rpath-link")


@functools.lru_cache(maxsize=32)
def is_lld(linker: str) -> bool:
    """Under any name."""
    path = Path(linker).resolve()
    if "lld" in re.split("[.-]", path.name):
        return True
    is_program = path.is_file() and os.access(path, os.R_OK | os.X_OK)
    return (
        is_program
        and path.stat().st_size < _MOST_LINKER_BYTES
        and b"lld is a generic driver" in path.read_bytes()
    )


def is_partial(arguments: Sequence[str]) -> bool:
    return not {"-r", "--relocatable", "-Ur", "-i"}.isdisjoint(arguments)


def link_output(arguments: Sequence[str]) -> str | None:
    """The file that a link writes, or None if it writes no program."""
    output = "a.out"
    for before, arg in zip(["", *arguments], arguments, strict=False):
        if before in ("-o", "--output"):
            output = arg
        elif before not in _LLVM_OPTION and (joined := _JOINED_OUTPUT.fullmatch(arg)):
            output = joined[1]
    # The thin link of distributed ThinLTO writes only indexes.
    asks = {"--version", "--help"} & set(arguments) or any(
        "thinlto-index-only" in arg for arg in arguments
    )
    return None if asks or all(arg.startswith("-") for arg in arguments) else output


def for_relink(
    linker: str, arguments: Sequence[str], *, keeps_policy: bool = False
) -> list[str]:
    """The arguments less their outputs, to be followed by `-o`."""
    kept: list[str] = []
    args = iter(arguments)
    for arg in args:
        if arg in _LLVM_OPTION:
            option = next(args, "")
            is_ours = _POLICY_CACHE_KEY.fullmatch(option) or _POLICY.fullmatch(option)
            kept += [arg, option] if keeps_policy or not is_ours else []
        # GCC's driver always passes its LTO plugin, which cannot be moved.
        elif _DROPPED_WITH_VALUE.fullmatch(arg) or arg in ("-plugin", "--plugin"):
            next(args, None)
        elif _POLICY.fullmatch(arg):
            kept += [arg] * keeps_policy
        elif (retained := _RETAINED_SYMBOLS.fullmatch(arg)) and not is_lld(linker):
            if not retained[1]:
                next(args, None)
        elif not _DROPPED.fullmatch(arg) and (
            is_lld(linker) or "-plugin-opt" not in arg
        ):
            kept.append(arg)
    # wasm-ld compresses only without debug sections, and wasm-opt then does more.
    is_stripped = "wasm" in Path(linker).name and any(
        a in ("-s", "--strip-all") for a in arguments
    )
    needs_stripping = is_stripped or "--compress-relocations" in kept
    return kept + ["--strip-debug"] * (needs_stripping and "--strip-debug" not in kept)


def named_files(arguments: Sequence[str], cwd: Path) -> list[Path]:
    """Every file that an argument names. Linkers leave some out of their own list."""
    found = []
    for before, arg in zip(["", *arguments], arguments, strict=False):
        option, _, value = arg.partition("=") if arg[:1] == "-" else (before, "", arg)
        if not _NAMES_NO_INPUT.fullmatch(option):
            names = dict.fromkeys([value, value.rpartition("=")[2]])
            found += [cwd / name for name in names if os.path.isfile(cwd / name)]
    return found


def links_with_policy(arguments: Sequence[str]) -> bool:
    return any(map(_POLICY.fullmatch, arguments))


def _value_of(arguments: Sequence[str], *options: str) -> str | None:
    value = None
    for before, arg in zip(["", *arguments], arguments, strict=False):
        option, equals, rest = arg.partition("=")
        value = (
            arg
            if before in options
            else rest
            if equals and option in options
            else value
        )
    return value


def soname(arguments: Sequence[str]) -> str | None:
    return _value_of(arguments, "-soname", "--soname", "-h")


def sysroot(arguments: Sequence[str]) -> str | None:
    return _value_of(arguments, "--sysroot")


def under(root: Path, path: str) -> Path:
    """Where an absolute path lies in a copy of the file system at `root`."""
    return root / os.path.normpath("/" + path).lstrip("/")


def rerooted(
    arguments: Sequence[str], inputs: Collection[str], root: Path
) -> list[str]:
    """Arguments that read a link's `inputs` from a copy under `root`."""
    moved = []
    for before, arg in zip(["", *arguments], arguments, strict=False):
        if match := _WITH_PATH.fullmatch(arg):
            option = match[1].rstrip("=") or before
            is_input = os.path.normpath(match[2]) in inputs
            if option in _FOLDER_OPTIONS or (
                is_input and not KEPT_VERBATIM.fullmatch(option)
            ):
                arg = f"{match[1]}{under(root, match[2])}"
        moved.append(arg)
    return moved


def dependencies(makefile: str, cwd: Path, arguments: Sequence[str] = ()) -> list[Path]:
    """The files in a linker's dependency file, which gives each an empty rule."""
    # GNU ld does not say in which of the folders of -L it has found a script.
    searched = re.findall(
        r"\0(?:-L\0?|--library-path[=\0])([^\0]+)", "\0".join(["", *arguments])
    )
    folders, paths = [cwd, *(cwd / folder for folder in searched)], []
    for name in dict.fromkeys(re.findall(r"^(.+):$", makefile, re.MULTILINE)):
        # lld escapes names for make, and GNU ld does not.
        unescaped = re.sub(r"\\([ #])", r"\1", name).replace("$$", "$")
        places = (folder / each for folder in folders for each in (name, unescaped))
        paths.append(next(filter(Path.exists, places), cwd / unescaped))
    return paths


def is_position_independent(arguments: Sequence[str]) -> bool:
    return not {"-pie", "--pie", "-shared", "--shared"}.isdisjoint(arguments)


def is_shared(arguments: Sequence[str]) -> bool:
    return not {"-shared", "--shared", "-Bshareable"}.isdisjoint(arguments)
