"""What each of GCC's options is to clang. An unknown one is never dropped."""

import re
from collections.abc import Sequence


class StaysWithGcc(Exception):
    """Its message ends the sentence 'The file stays with GCC, since ...'."""


def _any_of(patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(patterns.split()), re.DOTALL)


_THE_SAME = _any_of(
    r"""-std=.+ -ansi -pthread -g[0-3]? -ggdb[0-3]? -gdwarf(-[2-5])? -Wa,.+
    -f(file|debug|macro)-prefix-map=.* -fvisibility(=\w+|-inlines-hidden) -ftls-model=.+
    -f(no-)?(function|data)-sections -f(no-)?strict-(aliasing|overflow) -f(no-)?wrapv
    -fno-builtin(-\w+)? -fbuiltin -ffreestanding -fhosted
    -f(no-)?exceptions -f(no-)?rtti
    -f(no-)?threadsafe-statics -f(no-)?use-cxa-atexit -f(no-)?sized-deallocation
    -f(no-)?delete-null-pointer-checks -f(no-)?zero-initialized-in-bss -fno-jump-tables
    -f(no-)?math-errno -f(no-)?fast-math -ffinite-math-only -fno-trapping-math
    -ffp-contract=\w+ -fno-inline -fno-optimize-sibling-calls -fgnu89-inline -fno-asm
    -fms-extensions -fstack-usage -fno-ident -fmerge-all-constants -f(no-)?short-enums
    -fno-plt -fno-semantic-interposition -ftrivial-auto-var-init=\w+ -fcheck-new
    -fzero-call-used-regs=.+ -ffixed-[rx]\d+ -f(no-)?dollars-in-identifiers
    -f(template-depth|constexpr-depth)=\d+ -f(no-)?char8_t -fsigned-bitfields
    -m(no-)?long-calls -m(no-)?relax -m(no-)?save-restore -mgeneral-regs-only -mcmse
    -m(no-)?outline-atomics -mbranch-protection=.+ -m(no-)?omit-leaf-frame-pointer
    -m(32|64) -m(no-)?red-zone -m(no-)?(sse|ssse|avx|bmi|popcnt|fma|aes|mmx)[\w.]*"""
)
_IN_OTHER_WORDS = {
    "-fsingle-precision-constant": ["-Xclang", "-cl-single-precision-constant"],
    # Its users write these functions, or run before they can be called.
    "-fno-tree-loop-distribute-patterns": [
        f"-fno-builtin-{name}" for name in ("memcpy", "memmove", "memset", "strlen")
    ],
    "-mpure-code": ["-mexecute-only"],
    "-mfp16-format=ieee": [],
    "-masm-syntax-unified": [],
    "-fstrict-volatile-bitfields": ["-faapcs-bitfield-width"],
}
# GCC is asked what comes of these.
_ANSWERED = _any_of(
    r"""--?specs=.+ -B.+ --?i?sysroot=.+ -nostdinc(\+\+)? -O[sz123]?
    -m(cpu|arch|tune)=.+
    -m(fpu|float-abi|abi|cmodel|libarch|isa-spec|small-data-limit)=.+ -m(thumb|arm)
    -m(hard|soft)-float -mlittle-endian -m(no-)?(unaligned-access|strict-align)
    -f(un)?signed-char -f(no-)?short-wchar -f(no-)?(pic|PIC|pie|PIE) -f(no-)?common
    -f(no-)?stack-protector(-strong|-all)? -f(no-)?stack-clash-protection
    -fcf-protection(=\w+)? -f(no-)?omit-frame-pointer
    -f(no-)?(asynchronous-)?unwind-tables"""
)
# These tune GCC's optimiser or its messages, and change no program's meaning.
_ONLY_TUNING = _any_of(
    r"""--param=.+ -f(no-)?(diagnostics|message-length|max-errors|show-column).*
    -fno-lto
    -f(no-)?(tree|ipa|inline|schedule|sched|reorder-(blocks|functions)|gcse|loop)(-.+)?
    -f(no-)?(unroll-loops|move-loop-invariants|caller-saves|conserve-stack|defer-pop)
    -f(no-)?(strength-reduce|if-conversion2?|expensive-optimizations|merge-constants)
    -f(no-)?(partial-inlining|devirtualize.*|isolate-erroneous-paths-\w+|var-tracking.*)
    -falign-(jumps|loops|labels)(=.+)? -fpermissive -fverbose-asm
    -f(no-)?working-directory
    -m(no-)?thumb-interwork
    -mno-sched-prolog -m(no-)?(explicit-relocs|shorten-memrefs|riscv-attribute)
    -mbranch-cost=\d+ -g(no-)?(record-gcc-switches|strict-dwarf)"""
)
_LEVEL = re.compile(r"-O(\w*)")
GCC_LTO = re.compile(r"-flto(=.*)?")


def level_of(options: Sequence[str]) -> str:
    return next(filter(_LEVEL.fullmatch, reversed(options)), "-O0")


def in_clangs_words(options: Sequence[str]) -> list[str]:
    """Less those that GCC is asked about. Raises StaysWithGcc."""
    if (level := level_of(options)) in ("-O0", "-Og"):
        raise StaysWithGcc(f"it is compiled at {level}")
    words = []
    for option in options:
        if option in _IN_OTHER_WORDS:
            words += _IN_OTHER_WORDS[option]
        elif _THE_SAME.fullmatch(option):
            words.append(option)
        elif not (
            _ANSWERED.fullmatch(option)
            or _ONLY_TUNING.fullmatch(option)
            or option in ("-O0", "-Og")
        ):
            raise StaysWithGcc(f"we know no equal of {option} in clang")
    return words
