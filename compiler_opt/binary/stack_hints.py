"""What a user knows about the stack, and the code does not show."""

import dataclasses
import os
import tomllib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated

import msgspec

from compiler_opt.base.documents import Count
from compiler_opt.base.errors import UserError, did_you_mean
from compiler_opt.base.files import read_limited
from compiler_opt.binary.elf import ElfFile, is_elf
from compiler_opt.binary.image import lasting_name
from compiler_opt.toolchain.clang import Clang
from compiler_opt.toolchain.demangle import names_to_match, symbols_matching

_FIX = "docs/fitting.md has an example."


@dataclasses.dataclass(frozen=True)
class StackHints:
    # Functions that start on a stack of their own.
    tasks: list[str] = dataclasses.field(default_factory=list)
    # All that a function's indirect calls can reach.
    calls: dict[str, list[str]] = dataclasses.field(default_factory=dict)
    # How many calls of a function can be open at once.
    recursion: dict[str, Annotated[int, msgspec.Meta(ge=1, le=1000)]] = (
        dataclasses.field(default_factory=dict)
    )
    # The most bytes of a function's own frame.
    frames: dict[str, Count] = dataclasses.field(default_factory=dict)

    def for_programs(
        self, programs: Iterable[bytes], clang: Clang | None
    ) -> "StackHints":
        """With the symbols of their functions in place of its patterns."""
        if self == StackHints():
            return self
        functions = {
            lasting_name(os.fsdecode(elf.symbol_name(symbol)))
            for elf in map(ElfFile, filter(is_elf, programs))
            for symbol in elf.symbols
            if symbol.is_function and symbol.section
        }
        symbols = names_to_match(sorted(functions), clang)

        def matching(patterns: Iterable[str]) -> list[str]:
            return [each for pattern in patterns for each in _matches(pattern, symbols)]

        calls: dict[str, list[str]] = {}
        for pattern, callees in self.calls.items():
            for caller in matching([pattern]):
                calls[caller] = calls.get(caller, []) + matching(callees)
        return StackHints(
            matching(self.tasks),
            calls,
            {s: n for p, n in self.recursion.items() for s in matching([p])},
            {s: n for p, n in self.frames.items() for s in matching([p])},
        )


def _matches(pattern: str, symbols: Mapping[str, str]) -> list[str]:
    if found := symbols_matching(pattern, symbols):
        return found
    raise UserError(
        f"No function matches '{pattern}' of --stack_hints."
        f"{did_you_mean(pattern, symbols.values())} If it is inlined everywhere, name "
        "its callers."
    )


def read_stack_hints(path: Path) -> StackHints:
    try:
        document = tomllib.loads(read_limited(path, 4).decode("utf-8-sig"))
        known = [field.name for field in dataclasses.fields(StackHints)]
        for key in document.keys() - known:
            raise UserError(
                f"{path} has '{key}', which is not one of {', '.join(known)}."
                f"{did_you_mean(key, known)}"
            )
        return msgspec.convert(document, StackHints)
    except UnicodeError:
        raise UserError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except (tomllib.TOMLDecodeError, msgspec.ValidationError, RecursionError) as error:
        raise UserError(f"{path} is not a file of hints: {error}. {_FIX}") from None
