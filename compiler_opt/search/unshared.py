"""Tells the compiles what only a link knows: which functions may share a section."""

import fnmatch
import os
from collections.abc import Iterator

from compiler_opt.binary.elf import ElfFile, is_elf
from compiler_opt.binary.image import lasting_name
from compiler_opt.build.built import Built
from compiler_opt.build.jobs import JobResult
from compiler_opt.build.kept_symbols import scripts_of
from compiler_opt.corpus.linker_script import script_words
from compiler_opt.corpus.relink import Link
from compiler_opt.recipe.recipe import Recipe

# The plugin's name for the section that functions share.
_COMMON_SECTION = ".text.compiler_opt"


def with_unshared(recipe: Recipe, built: Built) -> Recipe:
    """Names those that the links drop, start at, or place by their own sections."""
    if "share-code" not in recipe.flags or built.is_estimate or built.recipe.unshared:
        return recipe
    compiled = {name for e in built.compiles.values() for name in e.size.functions}
    linked = {name for e in built.links.values() for name in e.size.functions}
    placed = {name for outcome in built.links.values() for name in _placed(outcome)}
    dropped = {*map(lasting_name, compiled)} - {*map(lasting_name, linked)}
    return recipe.changed(unshared=frozenset(dropped | {*map(lasting_name, placed)}))


def _placed(outcome: JobResult) -> Iterator[str]:
    assert isinstance(outcome.unit, Link)
    words = {
        word for script in scripts_of(outcome.unit) for word in script_words(script)
    }
    for pattern in words:
        if "text" in pattern and not fnmatch.fnmatchcase(_COMMON_SECTION, pattern):
            sections = fnmatch.filter(
                (f".text.{n}" for n in outcome.size.functions), pattern
            )
            yield from (section.removeprefix(".text.") for section in sections)
    if is_elf(data := outcome.file.path.read_bytes()):
        elf = ElfFile(data)
        for symbol in elf.symbols:
            if symbol.is_function and symbol.value == elf.entry:
                yield os.fsdecode(elf.symbol_name(symbol))
