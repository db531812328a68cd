"""What a linker script says about memory: its regions, and what goes into each."""

import contextlib
import dataclasses
import functools
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from compiler_opt.base.errors import UserError
from compiler_opt.base.files import read_limited
from compiler_opt.binary import elf as _elf
from compiler_opt.binary.script_expressions import (
    Expression,
    ScriptError,
    parse_expression,
)

_COMMENT = re.compile(r'("[^"\n]*")|/\*.*?(?:\*/|\Z)|^[ \t]*#[^\n]*', re.DOTALL | re.M)
_REGION = re.compile(
    r'(?<![\w.$-])"?([\w.$-]+)"?\s*(?:\(([^()]*)\)\s*)?:\s*(?:ORIGIN|org|o)\s*='
)
_LENGTH = re.compile(r"\s*,?\s*(?:LENGTH|len|l)\s*=")
_ALIAS = re.compile(r'REGION_ALIAS\s*\(\s*"?([\w.]+)"?\s*,\s*"?([\w.]+)')
_ASSIGNMENT = re.compile(r"(?<![\w.$])([\w.$]+)\s*(\+?)=(?!=)")
_BLOCK = re.compile(r"\{([^{}]*)\}")
_DESTINATION = re.compile(r'\s*(AT\s*)?>\s*"?([\w.]+)"?')
_INCLUDE = re.compile(r'\bINCLUDE\s+"?([^\s";]+)')
_FAR = 1 << 24


class DeclaredRegion(NamedTuple):
    name: str
    origin: int
    length: int
    attributes: str = ""


@dataclasses.dataclass(frozen=True)
class Layout:
    regions: tuple[DeclaredRegion, ...] = ()
    # By output section, where the script names a region: for running, and for storing.
    runs_in: Mapping[str, str] = dataclasses.field(default_factory=dict)
    stored_in: Mapping[str, str] = dataclasses.field(default_factory=dict)
    # The sections that end at a set address, however much comes before them. It is None
    # if no script tells.
    stretched: frozenset[str] | None = None


def without_comments(script: str) -> str:
    return _COMMENT.sub(lambda found: found[1] or " ", script)


def layout_of(scripts: Iterable[str], elf: _elf.ElfFile) -> Layout:
    """`scripts` has the included ones too. Raises ScriptError."""
    text = ";\n".join(map(without_comments, scripts))
    names, aliases = _Names(text, elf), dict(_ALIAS.findall(text))
    regions = tuple(
        DeclaredRegion(n, names.value_of(n, "ORIGIN"), names.value_of(n, "LENGTH"), a)
        for n, a in names.attributes.items()
    )
    runs_in, stored_in = dict[str, str](), dict[str, str]()
    stretched, head_start = set[str](), 0
    for block in _BLOCK.finditer(text):
        head = re.split("[;{}]", text[head_start : block.start()])[-1]
        position = head_start = block.end()
        words = re.split(r'[\s:"]+', re.sub(r"\([^()]*\)", " ", head))
        for section in [word for word in words if word in names.sections][-1:]:
            while found := _DESTINATION.match(text, position):
                region, position = aliases.get(found[2], found[2]), found.end()
                (stored_in if found[1] else runs_in)[section] = region
            if names.is_stretched(names.sections[section], block[1]):
                stretched.add(section)
    has_sections = "SECTIONS" in text
    return Layout(
        regions, runs_in, stored_in, frozenset(stretched) if has_sections else None
    )


class _Names:
    """A symbol's value is the image's own, where that has it."""

    def __init__(self, text: str, elf: _elf.ElfFile) -> None:
        self._text, self._elf = text, elf
        self._dot: int | None = None
        self._aliases = dict(_ALIAS.findall(text))
        self.sections = {
            os.fsdecode(elf.section_name(section)): section
            for section in elf.sections
            if section.flags & _elf.SHF_ALLOC
        }
        self.attributes = dict[str, str]()
        self._expressions = dict[tuple[str, str], Expression]()
        self._values, self._open = dict[tuple[str, str], int](), set[tuple[str, str]]()
        for found in _REGION.finditer(text):
            origin, end = parse_expression(text, found.end())
            if not (length := _LENGTH.match(text, end)):
                raise ScriptError(f"the region {found[1]} has no LENGTH")
            self.attributes[found[1]] = (found[2] or "").lower()
            self._expressions[found[1], "ORIGIN"] = origin
            self._expressions[found[1], "LENGTH"] = parse_expression(
                text, length.end()
            )[0]

    @functools.cached_property
    def _symbols(self) -> dict[str, int]:
        marks = (s for s in self._elf.symbols if s.section and not s.size)
        return {os.fsdecode(self._elf.symbol_name(s)): s.value for s in marks}

    @functools.cached_property
    def _assignments(self) -> dict[str, int]:
        """Where each symbol's first expression starts."""
        found = reversed(list(_ASSIGNMENT.finditer(self._text)))
        return {each[1]: each.end() for each in found if each[1] != "." and not each[2]}

    def value_of(self, name: str, function: str = "") -> int:
        if function == "DEFINED":
            is_assigned = name in self._assignments and (name, "") not in self._open
            return is_assigned or name in self._symbols
        if function in ("ADDR", "SIZEOF", "LOADADDR") and name in self.sections:
            section = self.sections[name]
            if function == "LOADADDR":
                return self._elf.load_address(section)
            return section.size if function == "SIZEOF" else section.address
        if name == "." and self._dot is not None:
            return self._dot
        if not function and name in self._symbols:
            return self._symbols[name]
        key = self._aliases.get(name, name) if function else name, function
        if key not in self._values:
            if not function and name in self._assignments:
                start = self._assignments[name]
                self._expressions[key] = parse_expression(self._text, start)[0]
            if key in self._open or key not in self._expressions:
                shown = f"{function}({name})" if function else name
                raise ScriptError(f"neither the script nor the image defines {shown}")
            self._open.add(key)
            try:
                self._values[key] = self._expressions[key](self)
            finally:
                self._open.remove(key)
        return self._values[key]

    def is_stretched(self, section: _elf.Section, body: str) -> bool:
        """Whether it moves `.` to an address that does not depend on where `.` was."""
        for move in (each for each in _ASSIGNMENT.finditer(body) if each[1] == "."):
            with contextlib.suppress(ScriptError):
                expression, results = parse_expression(body, move.end())[0], set()
                for self._dot in (section.address, section.address + _FAR):
                    results.add(
                        (expression(self) + self._dot * bool(move[2])) % (1 << 64)
                    )
                if len(results) == 1 and section.address < min(results) <= section.end:
                    return True
        return False


def read_scripts(path: Path) -> Iterator[str]:
    """The text of a user's script, and of all that it includes."""
    waiting, seen = [path], {path.resolve()}
    while waiting:
        file = waiting.pop(0)
        text = read_limited(file, 256).decode("utf-8-sig", "replace")
        if "\0" in text:
            raise UserError(f"{file} is not a linker script, or is not saved as UTF-8.")
        yield text
        for name in _INCLUDE.findall(without_comments(text)):
            places = [folder / name for folder in (Path(), file.parent, path.parent)]
            if not (found := next(filter(Path.is_file, places), None)):
                raise UserError(
                    f"{file} includes {name}, which is neither beside it nor in this "
                    "folder. Run from the folder that has it, or give --linker_map."
                )
            if found.resolve() not in seen:
                seen.add(found.resolve())
                waiting.append(found)
