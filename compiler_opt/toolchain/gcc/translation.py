"""Gives the options with which clang compiles for a GCC's target, headers and ABI."""

import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from compiler_opt.base.claims import taking_turns
from compiler_opt.base.files import cache_dir, digest, staged_directory
from compiler_opt.toolchain.clang import Clang
from compiler_opt.toolchain.gcc.answers import Answers, macros_of
from compiler_opt.toolchain.gcc.options import StaysWithGcc, in_clangs_words
from compiler_opt.toolchain.process import ToolError

# <stdint.h> makes its types of these, and their names reach C++ symbols.
_OF_INTEGER_TYPES = re.compile(
    r"__(U?INT(_LEAST|_FAST)?\d+|U?INTPTR|U?INTMAX|SIG_ATOMIC|WINT)"
    r"_((TYPE|MAX|MIN|WIDTH)__|C\(c\))|_FORTIFY_SOURCE"
)
# No macro can change these, so the two compilers must agree on them.
_OF_THE_ABI = re.compile(
    r"__SIZEOF_(INT|LONG|LONG_LONG|POINTER|DOUBLE|LONG_DOUBLE|WCHAR_T)__|__BYTE_ORDER__"
    r"|__CHAR_UNSIGNED__|__(SIZE|PTRDIFF|WCHAR)_TYPE__|__thumb__"
    r"|__ARM_(FP|PCS_VFP|SIZEOF_MINIMAL_ENUM|ARCH|FEATURE_UNALIGNED)"
    r"|__riscv_(xlen|flen|float_abi_\w+|abi_rve|compressed|mul|atomic)"
)
# GCC's copies of these call built-in functions that only GCC has.
_CLANGS_OWN_HEADERS = re.compile(
    r".*intrin.*|(arm|riscv)_.*|stdatomic\.h|cpuid\.h|mm_.*"
)
_FLAGS_BY_MACRO = {
    "__SSP__": "-fstack-protector",
    "__SSP_STRONG__": "-fstack-protector-strong",
    "__SSP_ALL__": "-fstack-protector-all",
}
_STANDARDS = {
    "1999": "99",
    "2011": "11",
    "2014": "14",
    "2017": "17",
    "2020": "20",
    "2023": "23",
}
_ALWAYS = (
    *("-Oz", "-nostdinc", "-fno-addrsig", "-fno-finite-loops", "-Wno-everything"),
    # To pass over one of these would change the program.
    *("-Werror=unknown-attributes", "-Werror=unknown-pragmas"),
    "-Werror=ignored-optimization-argument",
)


def clang_options(
    gcc: str, options: Sequence[str], language: str, clang: Clang, cwd: Path
) -> list[str]:
    """For a command's general options. Raises StaysWithGcc."""
    own = in_clangs_words(options)
    try:
        answers = Answers(gcc, options, language, cwd)
        defined = [word for word in answers.added_options if word[1] in "DU"]
        added = [word for word in answers.added_options if word not in defined]
        flags = [
            *_ALWAYS,
            *_for_target(answers),
            *_for_code(answers, language),
            *defined,
        ]
        flags += [*in_clangs_words([*added, "-Os"]), *own]
        theirs = macros_of([clang.path, *flags], language, cwd)
    except ToolError as error:
        raise StaysWithGcc(str(error).partition("\n")[0]) from None
    _check_abi(answers.macros, theirs)
    for name, value in answers.macros.items():
        if _OF_INTEGER_TYPES.fullmatch(name) and _meaning(value) != _meaning(
            theirs.get(name)
        ):
            flags += [f"-U{name.partition('(')[0]}", f"-D{name}={value}"]
    for folder in (_clangs_own_headers(clang), *answers.header_folders):
        # These come after the user's -isystem, and before -idirafter.
        flags += ["-Xclang", "-internal-isystem", "-Xclang", str(folder)]
    return flags


def _for_target(answers: Answers) -> list[str]:
    processor, _, system = answers.machine.partition("-")
    if processor == "arm":
        return list(_for_arm(answers, system))
    if processor in ("riscv32", "riscv64"):
        names = ("-march", "-mabi", "-mcmodel", "-msmall-data-limit")
        return [
            f"--target=riscv{answers.macros.get('__riscv_xlen')}-{system}",
            *(f"{name}={answers.value_of(name)}" for name in names),
            "-mstrict-align"
            if answers.is_on("-mstrict-align")
            else "-mno-strict-align",
            "-fdebug-default-version=4",  # Most linkers are too old for 5.
        ]
    if processor in ("x86_64", "i686", "aarch64"):
        chosen = {
            name: answers.value_of(name) for name in ("-march", "-mcpu", "-mcmodel")
        }
        return [
            f"--target={answers.machine}",
            *(
                f"{name}={value}"
                for name, value in chosen.items()
                if value[:1].isalpha()
            ),
            *["-mstrict-align"] * answers.is_on("-mstrict-align"),
        ]
    raise StaysWithGcc(f"we do not translate for {answers.machine}")


def _for_arm(answers: Answers, system: str) -> Iterator[str]:
    macros, is_bare = answers.macros, "linux" not in system
    # For this system clang calls memcpy and libgcc's helpers by GCC's names for them.
    yield f"--target=arm-{'none-gnueabi' if is_bare else system}"
    yield "-mthumb" if "__thumb__" in macros else "-marm"
    if cpu := answers.value_of("-mcpu"):
        yield f"-mcpu={cpu.removesuffix('.small-multiply')}"
    else:
        yield f"-march={answers.value_of('-march')}"
    yield from (f"{name}={answers.value_of(name)}" for name in ("-mabi", "-mfloat-abi"))
    if "__ARM_FP" in macros and answers.value_of("-mfpu") != "auto":
        yield f"-mfpu={answers.value_of('-mfpu')}"
    yield f"-m{'' if '__ARM_FEATURE_UNALIGNED' in macros else 'no-'}unaligned-access"
    has_short_enums = macros.get("__ARM_SIZEOF_MINIMAL_ENUM") == "1"
    yield "-fshort-enums" if has_short_enums else "-fno-short-enums"
    unwinds = answers.is_on("-funwind-tables") or answers.is_on(
        "-fasynchronous-unwind-tables"
    )
    if not (unwinds or "__EXCEPTIONS" in macros):
        # Or else clang would write an .ARM.exidx, for which a script may have no place.
        yield "-fdwarf-exceptions"


def _for_code(answers: Answers, language: str) -> Iterator[str]:
    macros = answers.macros
    yield "-funsigned-char" if "__CHAR_UNSIGNED__" in macros else "-fsigned-char"
    yield from ["-fshort-wchar"] * (macros.get("__SIZEOF_WCHAR_T__") == "2")
    yield from (flag for name, flag in _FLAGS_BY_MACRO.items() if name in macros)
    if level := macros.get("__CET__"):
        yield f"-fcf-protection={['none', 'branch', 'return', 'full'][int(level) & 3]}"
    kind = next((kind for kind in ("PIE", "PIC") if f"__{kind}__" in macros), "no-pic")
    yield f"-f{kind.lower() if macros.get(f'__{kind}__') == '1' else kind}"
    for name in ("common", "omit-frame-pointer", "asynchronous-unwind-tables"):
        yield f"-f{'' if answers.is_on(f'-f{name}') else 'no-'}{name}"
    yield from filter(answers.is_on, ("-funwind-tables", "-fstack-clash-protection"))
    yield f"-ffp-contract={'off' if '__STRICT_ANSI__' in macros else 'fast'}"
    year = macros.get("__cplusplus" if language == "c++" else "__STDC_VERSION__", "")[
        :4
    ]
    if year in _STANDARDS:
        yield f"-std=gnu{'++' * (language == 'c++')}{_STANDARDS[year]}"


def _meaning(value: str | None) -> object:
    """The two spell types and numbers differently."""
    if value is None:
        return None
    if number := re.fullmatch(r"(0x[0-9a-fA-F]+|[1-9]\d*)([UL]*)", value):
        return int(number[1], 0), number[2]
    return sorted(word for word in value.split() if word != "int")


def _check_abi(gccs: Mapping[str, str], clangs: Mapping[str, str]) -> None:
    if "__ARM_FP" in clangs:  # GCC leaves out the bit for converting half precision.
        bits = int(clangs["__ARM_FP"], 0) & ~2 | int(gccs.get("__ARM_FP", "0"), 0) & 2
        clangs = {**clangs, "__ARM_FP": str(bits)}
    for name in sorted(filter(_OF_THE_ABI.fullmatch, gccs.keys() | clangs.keys())):
        if _meaning(gccs.get(name)) != _meaning(clangs.get(name)):
            raise StaysWithGcc(
                f"{name} is {gccs.get(name, 'not defined')} for GCC, and "
                f"{clangs.get(name, 'not defined')} for clang"
            )


def _clangs_own_headers(clang: Clang) -> Path:
    home = clang.prefix / f"lib/clang/{clang.major}/include"
    folder = cache_dir("headers") / digest(str(home))[:16]
    with taking_turns(folder.with_suffix(".lock")):
        if not folder.exists():
            with staged_directory(folder) as staged:
                for header in home.glob("*.h"):
                    if _CLANGS_OWN_HEADERS.fullmatch(header.name):
                        (staged / header.name).symlink_to(header)
    return folder
