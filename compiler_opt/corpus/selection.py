"""The modules that a command works on: several corpora, or some of their programs."""

import dataclasses
import fnmatch
import functools
import statistics
from collections.abc import Sequence

from compiler_opt.base.errors import UserError, some_of
from compiler_opt.corpus.corpus import Corpus, Module


@dataclasses.dataclass(frozen=True)
class Selection:
    # Each corpus, by the prefix that keeps its names apart from the others'.
    corpora: dict[str, Corpus]
    patterns: tuple[str, ...] = ()

    @functools.cached_property
    def modules(self) -> tuple[Module, ...]:
        return tuple(
            dataclasses.replace(
                module,
                name=prefix + module.name,
                programs=tuple(prefix + name for name in module.programs),
            )
            if prefix
            else module
            for prefix, corpus in self.corpora.items()
            for module in corpus.modules
        )

    @property
    def llvm_major(self) -> int | None:
        """The newest LLVM among those that wrote most of each corpus's bitcode."""
        majors = (
            statistics.mode(module.llvm_major for module in corpus.modules)
            for corpus in self.corpora.values()
        )
        return max(filter(None, majors), default=None)

    @property
    def is_estimated(self) -> bool:
        """Whether a program that counts has no link to repeat."""
        corpora = self.corpora.values()
        return not all(p.link for corpus in corpora for p in corpus.counted_programs)

    def __str__(self) -> str:
        return ", ".join(str(corpus.root) for corpus in self.corpora.values())


def select(corpora: Sequence[Corpus], patterns: Sequence[str] = ()) -> Selection:
    """All of `corpora`, or only the programs that match one of `patterns`."""
    distinct = list({corpus.root.resolve(): corpus for corpus in corpora}.values())
    names = [corpus.root.resolve().name for corpus in distinct]
    if len(set(names)) < len(names):
        names = [f"{name}{number}" for number, name in enumerate(names, start=1)]
    prefixes = [f"{name}:" for name in names] if len(names) > 1 else [""]
    by_prefix = dict(zip(prefixes, distinct, strict=True))
    if not patterns:
        return Selection(by_prefix)
    programs = [program.name for corpus in distinct for program in corpus.programs]
    for pattern in patterns:
        if not any(_matches(name, pattern) for name in programs):
            known = some_of(programs, 10) or "none, as no link was recorded"
            raise UserError(
                f"No program matches --program={pattern}. There are: {known}."
            )
    wanted = {name for name in programs if any(_matches(name, p) for p in patterns)}
    # A corpus that recorded no link has no programs to choose among.
    narrowed = {p: _only(c, wanted) if c.programs else c for p, c in by_prefix.items()}
    if not any(corpus.modules for corpus in narrowed.values()):
        raise UserError(f"No module of {some_of(sorted(wanted))} can be used.")
    return Selection(
        {prefix: c for prefix, c in narrowed.items() if c.modules}, tuple(patterns)
    )


def _matches(program: str, pattern: str) -> bool:
    return program == pattern or any(
        fnmatch.fnmatchcase(name, pattern)
        for name in (program, program.rpartition("/")[2])
    )


def _only(corpus: Corpus, wanted: set[str]) -> Corpus:
    modules = tuple(
        dataclasses.replace(module, programs=programs)
        for module in corpus.modules
        if (programs := tuple(name for name in module.programs if name in wanted))
    )
    kept = tuple(p for p in corpus.programs if p.name in wanted)
    return dataclasses.replace(corpus, modules=modules, programs=kept)
