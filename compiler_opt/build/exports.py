"""The symbols that a recipe adds to a shared library, or takes from it."""

import os
from collections.abc import Iterator

from compiler_opt.base.errors import some_of
from compiler_opt.build.built import Built
from compiler_opt.llvm.elf import ElfFile


def export_changes(before: Built, after: Built) -> Iterator[str]:
    """A warning for each. Both builds must have kept their programs."""
    for program in after.programs:
        step = program.link
        if (
            not step
            or step.is_wasm
            or {"-shared", "--shared"}.isdisjoint(step.arguments)
        ):
            continue
        old, new = (
            set(ElfFile(built.links[program.name].file.path.read_bytes()).exports)
            for built in (before, after)
        )
        changes = (
            (old - new, "no longer exports", "A program that needs one will not load."),
            (new - old, "now also exports", "Others may come to depend on them."),
        )
        for names, verb, risk in changes:
            if names:
                listed = some_of(sorted(map(os.fsdecode, names)))
                yield (
                    f"{program.name} {verb} {listed}. {risk} "
                    "-fvisibility-inlines-hidden or a version script fixes the list."
                )
