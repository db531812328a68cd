"""The modules that a command works on: several corpora, or some of their programs."""

import dataclasses
import fnmatch
import functools
import statistics
from collections.abc import Collection, Sequence

from compiler_opt.base.errors import UserError, some_of
from compiler_opt.corpus.corpus import Corpus, Module
from compiler_opt.corpus.flag_edits import FlagEdits
from compiler_opt.corpus.links import Piece, Program
from compiler_opt.corpus.loading import load_corpus
from compiler_opt.toolchain.driver import optimization_level, unreadable_format


@dataclasses.dataclass(frozen=True)
class Selection:
    # Where there are several, a prefix keeps the names of each apart.
    corpora: tuple[Corpus, ...]
    patterns: tuple[str, ...] = ()
    # The programs that no pattern matches.
    left_out: frozenset[str] = frozenset()

    @functools.cached_property
    def modules(self) -> tuple[Module, ...]:
        return tuple(module for corpus in self.corpora for module in corpus.modules)

    @property
    def llvm_major(self) -> int | None:
        """The newest LLVM among those that wrote most of each corpus's bitcode."""
        majors = (
            statistics.mode(module.llvm_major for module in corpus.modules)
            for corpus in self.corpora
        )
        return max(filter(None, majors), default=None)

    @property
    def has_links(self) -> bool:
        return any(p.link for corpus in self.corpora for p in corpus.programs)

    def unreadable_formats(self, default_triple: str) -> str:
        """Those of its targets' object files that give only a total, or ''."""
        one_of_each = {module.command: module for module in self.modules}.values()
        found = {unreadable_format(m.target or default_triple) for m in one_of_each}
        return " and ".join(sorted(filter(None, found)))

    @property
    def is_gcc(self) -> bool:
        return any(p.link and p.link.is_gcc for c in self.corpora for p in c.programs)

    @property
    def is_edited(self) -> bool:
        return any(corpus.edits != FlagEdits() for corpus in self.corpora)

    @functools.cached_property
    def baseline_name(self) -> str:
        """What to call the user's own build, such as '-Os'."""
        if self.is_gcc:
            return "GCC's build"
        if any(module.is_link_time for module in self.modules):
            return "the LTO build"
        levels = set(map(optimization_level, {m.command for m in self.modules}))
        return min(levels) if len(levels) == 1 else "the plain build"

    def unedited(self) -> "Selection | None":
        """The same without the user's flag edits, if it has any and loads so."""
        if not self.is_edited:
            return None
        try:
            corpora = [load_corpus(c.root, None, c.is_trusted) for c in self.corpora]
            return select(corpora, self.patterns)
        except UserError:
            return None

    def narrowed(self, programs: Collection[str]) -> "Selection":
        corpora = (_only(corpus, set(programs)) for corpus in self.corpora)
        return Selection(tuple(corpus for corpus in corpora if corpus.modules))

    def as_estimate(self, names: Collection[str]) -> "Selection":
        """Only these modules, and none of the links."""

        def unlinked(corpus: Corpus) -> Corpus:
            modules = tuple(m for m in corpus.modules if m.name in names)
            programs = tuple(dataclasses.replace(p, link=None) for p in corpus.programs)
            return dataclasses.replace(
                corpus, modules=modules, programs=programs, link_inputs=()
            )

        return Selection(tuple(c for c in map(unlinked, self.corpora) if c.modules))

    def __str__(self) -> str:
        return some_of(str(corpus.root) for corpus in self.corpora)


def select(corpora: Sequence[Corpus], patterns: Sequence[str] = ()) -> Selection:
    """All of `corpora`, or only the programs that match one of `patterns`."""
    distinct = list({corpus.root.resolve(): corpus for corpus in corpora}.values())
    names = [corpus.root.resolve().name for corpus in distinct]
    if len(set(names)) < len(names):
        names = [f"{name}{number}" for number, name in enumerate(names, start=1)]
    prefixes = [f"{name}:" for name in names] if len(names) > 1 else [""]
    programs = [program.name for corpus in distinct for program in corpus.programs]
    for pattern in patterns:
        if not any(_matches(name, pattern) for name in programs):
            known = some_of(programs, 10) or "none, as no link was recorded"
            raise UserError(
                f"No program matches --program={pattern}. There are: {known}."
            )
    wanted = {name for name in programs if any(_matches(name, p) for p in patterns)}
    chosen, left_out = [], set[str]()
    for prefix, corpus in zip(prefixes, distinct, strict=True):
        # A corpus that recorded no link has no programs to choose among.
        if patterns and corpus.programs:
            left_out |= {
                prefix + p.name for p in corpus.programs if p.name not in wanted
            }
            corpus = _only(corpus, wanted)
        if corpus.modules:
            chosen.append(_prefixed(corpus, prefix) if prefix else corpus)
    if not chosen:
        raise UserError(f"No module of {some_of(sorted(wanted))} can be used.")
    selection = Selection(tuple(chosen), tuple(patterns), frozenset(left_out))
    if selection.is_gcc and len(distinct) > 1:
        raise UserError("The corpus of a GCC build can only be used on its own.")
    return selection


def _matches(program: str, pattern: str) -> bool:
    pattern = pattern.removeprefix("./")
    return program == pattern or any(
        fnmatch.fnmatchcase(name, pattern)
        for name in (program, program.rpartition("/")[2])
    )


def _only(corpus: Corpus, wanted: set[str]) -> Corpus:
    def narrowed(modules: Sequence[Module]) -> tuple[Module, ...]:
        return tuple(
            dataclasses.replace(module, programs=programs)
            for module in modules
            if (programs := tuple(name for name in module.programs if name in wanted))
        )

    return dataclasses.replace(
        corpus,
        modules=narrowed(corpus.modules),
        link_inputs=narrowed(corpus.link_inputs),
        programs=tuple(p for p in corpus.programs if p.name in wanted),
    )


def _prefixed(corpus: Corpus, prefix: str) -> Corpus:
    def named(name: str) -> str:
        return name and prefix + name

    def module(old: Module) -> Module:
        programs = tuple(map(named, old.programs))
        return dataclasses.replace(old, name=named(old.name), programs=programs)

    def piece(old: Piece) -> Piece:
        return dataclasses.replace(
            old, module=named(old.module), program=named(old.program)
        )

    return dataclasses.replace(
        corpus,
        prefix=prefix,
        modules=tuple(map(module, corpus.modules)),
        link_inputs=tuple(map(module, corpus.link_inputs)),
        programs=tuple(
            Program(
                named(p.name),
                tuple(map(named, p.modules)),
                p.link and p.link.with_pieces(piece),
            )
            for p in corpus.programs
        ),
    )
