"""Repeatable choices of modules, which depend on their names and not on a seed."""

import math
from collections.abc import Sequence
from typing import TypeVar

from compiler_opt.base.files import digest
from compiler_opt.corpus.corpus import Module
from compiler_opt.corpus.relink import Link

U = TypeVar("U", bound=Module | Link)


def shuffled(modules: Sequence[U]) -> list[U]:
    """A fixed, arbitrary order, so that any prefix is a fair sample."""
    return sorted(modules, key=lambda module: digest(module.name))


def hold_out(modules: Sequence[U], fraction: float, limit: int) -> list[U]:
    """Up to `fraction` of the modules, to be kept out of training.

    A module that would take them far past that share of the bytes is passed over:
    in a small corpus, it may be the one that most needs to be learned.
    """
    wanted = min(math.ceil(fraction * len(modules)), limit, len(modules) - 1)
    room = 1.5 * fraction * sum(module.bitcode_bytes for module in modules)
    chosen: list[U] = []
    for module in shuffled(modules):
        if len(chosen) < wanted and module.bitcode_bytes <= room:
            chosen.append(module)
            room -= module.bitcode_bytes
    if wanted and not chosen:
        return [min(modules, key=lambda module: module.bitcode_bytes)]
    return chosen
