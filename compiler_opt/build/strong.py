"""Sizes the strong build of programs that their user builds without LTO."""

from collections.abc import Sequence

from compiler_opt.build.builder import Builder
from compiler_opt.build.built import Built
from compiler_opt.build.collector import Collector
from compiler_opt.recipe.catalogue import catalogue
from compiler_opt.recipe.recipe import Recipe

_FLAGS = ("lto", "gc-sections", "fold-all", "merge-string-tails")


def strong_bytes(own: Built, collector: Collector, names: Sequence[str]) -> int | None:
    """Of these programs, or else of all. None if they have LTO or cannot have it."""
    plan, compiler = own.plan, collector.compiler
    if plan.lto_programs or plan.has_fixed_code or own.is_estimate:
        return None
    if not compiler.plugin:
        return None
    clang = compiler.capabilities.clang
    triples = {module.target or clang.target for module in plan.modules}
    flags = frozenset(
        name
        for name in _FLAGS
        if all(catalogue().flags[name].suits(t, clang.major) for t in triples)
    )
    selection = plan.selection.narrowed(names) if names else plan.selection
    built = Builder(selection, collector).build(
        Recipe().changed(flags=flags), cached=True
    )
    return built.size.flash if isinstance(built, Built) else None
