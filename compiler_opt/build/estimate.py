"""Estimates a program's linked size from its objects."""

import dataclasses
from collections.abc import Sequence

from compiler_opt.binary import elf as _elf
from compiler_opt.binary.sizes import ObjectSize, Size

# An import's symbol, version, relocation and stub, by whether the ELF is 64-bit.
_IMPORT_BYTES = {True: 24 + 2 + 24 + 16, False: 16 + 2 + 8 + 16}
_RELOCATION_BYTES = {True: 24, False: 8}


@dataclasses.dataclass
class DynamicTables:
    """What a position-independent object adds to its program's dynamic tables.

    They hardly change with inlining, but are up to a quarter of a small C++ program.
    Leaving them out would overstate the percentage saved.
    """

    undefined: set[bytes] = dataclasses.field(default_factory=set)
    defined: set[bytes] = dataclasses.field(default_factory=set)
    # The bytes for each symbol, should no object of the program define it.
    imports: dict[bytes, int] = dataclasses.field(default_factory=dict)
    # The bytes of relocations for pointers in data, by comdat group.
    pointers: dict[bytes | None, int] = dataclasses.field(default_factory=dict)


def dynamic_tables(data: bytes, is_pic: bool) -> DynamicTables:
    tables = DynamicTables()
    if not _elf.is_elf(data):
        return tables
    elf = _elf.parsed(data)
    for symbol in elf.symbols:
        if not symbol.is_local:
            names = tables.defined if symbol.section else tables.undefined
            names.add(elf.symbol_name(symbol))
    if not is_pic:
        return tables
    for name in tables.undefined:
        tables.imports[name] = _IMPORT_BYTES[elf.is_wide] + len(name) + 1
    group_of = {i: name for name, members in elf.comdat_groups() for i in members}
    for section in elf.sections:
        if section.type in _elf.RELOCATION_TABLES:
            target, group = elf.sections[section.info], group_of.get(section.info)
            if target.flags & _elf.SHF_ALLOC and not target.is_text:
                added = (
                    len(elf.relocations_in(section)) * _RELOCATION_BYTES[elf.is_wide]
                )
                tables.pointers[group] = tables.pointers.get(group, 0) + added
    return tables


def estimate(sizes: Sequence[ObjectSize], tables: Sequence[DynamicTables]) -> Size:
    """Of what several objects share, a linker keeps the first one's copy."""
    total = sum(size.exclusive for size in sizes)
    total += sum(each.pointers.get(None, 0) for each in tables)
    shared = {key: n for size in sizes[::-1] for key, n in size.shared.items()}
    pointers = {
        group: n for each in tables for group, n in each.pointers.items() if group
    }
    defined = set[bytes]().union(*(each.defined for each in tables))
    imports = {
        name: n
        for each in tables
        for name, n in each.imports.items()
        if name not in defined
    }
    total += sum([*shared.values(), *pointers.values(), *imports.values()])
    shared_data = {k: n for size in sizes[::-1] for k, n in size.shared_data.items()}
    own_data = sum(size.data - sum(size.shared_data.values()) for size in sizes)
    return Size(total, own_data + sum(shared_data.values()))
