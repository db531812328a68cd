"""Splits a command of GCC's driver into its parts.

The launcher does this for every file of a build, so it imports next to nothing.
"""

import os
import re
from collections.abc import Sequence

# intercept.c has the same pattern.
_DRIVER = re.compile(r"(.*-)?(gcc|g\+\+|cc|c\+\+)(-[0-9.]+)?")
_LANGUAGES = {".c": "c"} | dict.fromkeys(
    ".C .cc .cp .cpp .CPP .cxx .c++".split(), "c++"
)
_WITH_VALUE = frozenset(
    """-o -x -D -U -I -include -imacros -isystem -iquote -idirafter -MF -MT -MQ -L -l -T
    -u -e -z -B -Xlinker -Xassembler -Xpreprocessor -specs --specs --param --sysroot
    -isysroot -iprefix -wrapper -aux-info -dumpbase -dumpbase-ext -dumpdir""".split()
)
# These mean the same to clang, and differ from file to file.
_FOR_ONE_FILE = tuple(
    "-D -U -I -M -Wp, -include -imacros -isystem -iquote -idirafter".split()
)
# Warnings, listings and the link's options leave a compile's code as it is.
_NOT_FOR_CODE = re.compile(
    r"-W(?!a,).*|-Wa(,-a[cdghlmns]*(=[^,]*)?)+|-w|-pedantic.*|-pipe|-frandom-seed=.*"
    r"|-[LlTz].*|-(?!undef$)[ue].*|-Xlinker|-s|-static.*|-shared|-(no-)?pie|-rdynamic|-nostartfiles"
    r"|-nostdlib|-nodefaultlibs|-nolibc|-fuse-ld=.*|--(oslib|crt0)=.*",
    re.DOTALL,
)
_MAKES_NO_OBJECT = re.compile(
    r"-E|-S|-MM?|-###|-fsyntax-only|--version|--help.*|--?print-.*|-dump[vmsf].*"
)


def is_gcc_name(tool: str) -> bool:
    return bool(_DRIVER.fullmatch(os.path.basename(tool))) and "clang" not in tool


class GccCommand:
    def __init__(self, argv: Sequence[str]) -> None:
        """`argv` starts with the driver, and its response files are expanded."""
        self.argv, self.tool = list(argv), argv[0]
        # The language of each source in C or C++, by its place in `argv`.
        self.sources: dict[int, str] = {}
        self.inputs: list[int] = []
        self.output: str | None = None
        # Of a compile's options, those for clang as they are, and the rest.
        self.for_one_file: list[str] = []
        self.general: list[str] = []
        self.only_compiles, self.makes_objects = False, True
        language, places = "none", iter(range(1, len(argv)))
        for place in places:
            option = argv[place]
            has_value = option in _WITH_VALUE and place + 1 < len(argv)
            words = [option, argv[next(places)]] if has_value else [option]
            if option == "-" or not option.startswith("-"):
                self._add_input(place, language)
            elif option.startswith("-x"):
                language = "".join(words)[2:]
            elif option.startswith("-o"):
                self.output = "".join(words)[2:]
            elif option == "-c":
                self.only_compiles = True
            elif _MAKES_NO_OBJECT.fullmatch(option):
                self.makes_objects = False
            elif option.startswith(_FOR_ONE_FILE):
                self.for_one_file += words
            elif not _NOT_FOR_CODE.fullmatch(option):
                self.general.append(("" if option == "-B" else "=").join(words))
        self.makes_objects &= bool(self.inputs)

    def _add_input(self, place: int, language: str) -> None:
        self.inputs.append(place)
        if language == "none":
            language = _LANGUAGES.get(os.path.splitext(self.argv[place])[1], "")
            language = (
                "c++" if language and "++" in os.path.basename(self.tool) else language
            )
        if language in ("c", "c++") and os.path.basename(self.argv[place]) != "-":
            self.sources[place] = language

    def object_of(self, place: int) -> str:
        """For a command that only compiles."""
        stem = os.path.splitext(os.path.basename(self.argv[place]))[0]
        return self.output or f"{stem}.o"

    def compile_of(self, place: int, output: str, options: Sequence[str]) -> list[str]:
        """The arguments for one source, with `options` for the general ones."""
        source = ["-x", self.sources[place], self.argv[place]]
        return [*options, *self.for_one_file, "-c", "-o", output, *source]
