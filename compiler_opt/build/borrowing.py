"""Finds the template instances that one module calls and only others define.

C++ does not promise that an implicit instance exists, but some programs count on it.
A policy that inlines the only copy away breaks their link.
"""

import os
from collections.abc import Mapping

from compiler_opt.build.jobs import Episode

Compiles = Mapping[str, Episode]


def borrowed_functions(compiles: Compiles) -> set[str]:
    return _shared(compiles) & _undefined(compiles)


def lost_functions(before: Compiles, after: Compiles) -> list[str]:
    """Those that the modules still call, and no longer define."""
    return sorted((_shared(before) - _shared(after)) & _undefined(after))


def _shared(compiles: Compiles) -> set[str]:
    sizes = (episode.size for episode in compiles.values())
    return {n for size in sizes for n, f in size.functions.items() if f.shared_key}


def _undefined(compiles: Compiles) -> set[str]:
    tables = (part.tables for e in compiles.values() for part in e.parts.values())
    return {os.fsdecode(name) for each in tables for name in each.undefined}
