"""Builds the programs under a tuning, recompiling only what it changes."""

import collections
import dataclasses
import tempfile
from collections.abc import Collection, Mapping
from pathlib import Path

from compiler_opt.base.console import warn
from compiler_opt.base.errors import UserError
from compiler_opt.build.borrowing import shared_functions, undefined_symbols
from compiler_opt.build.collector import Collector
from compiler_opt.build.jobs import Episode, Job
from compiler_opt.corpus.corpus import Corpus
from compiler_opt.corpus.links import Program
from compiler_opt.corpus.selection import Selection
from compiler_opt.llvm.process import ToolError
from compiler_opt.llvm.sizes import FunctionSize, ObjectSize
from compiler_opt.problems.inlining.calls import plain_name
from compiler_opt.recipe.policy import Policy
from compiler_opt.recipe.tuning import Calls, Tuning
from compiler_opt.report.variant import Variant


@dataclasses.dataclass(frozen=True)
class Build:
    # None for plain clang.
    tuning: Tuning | None
    episodes: Mapping[str, Episode]
    total: int
    # What each function adds to the total, by plain name. Dead ones are left out.
    function_bytes: Mapping[str, float]


def _shared(episodes: Mapping[str, Episode]) -> set[str]:
    return shared_functions(episode.size for episode in episodes.values())


def _undefined(episodes: Mapping[str, Episode]) -> set[str]:
    return undefined_symbols(episode.object_file for episode in episodes.values())


def borrowed_functions(build: Build) -> set[str]:
    return _shared(build.episodes) & _undefined(build.episodes)


class Builder:
    def __init__(
        self, selection: Selection, collector: Collector, policy: Policy
    ) -> None:
        self._selection, self._collector, self._policy = selection, collector, policy
        counted = {
            prefix + module
            for prefix, corpus in selection.corpora.items()
            for program in corpus.counted_programs
            for module in program.modules
        }
        self.modules = [m for m in selection.modules if m.name in counted]
        if not self.modules:
            raise UserError("No module of a captured program can be used.")
        self._plainly_shared = set[str]()
        self.is_estimate = selection.is_estimated

    def first(self, tuning: Tuning | None) -> Build:
        """Compiles every module. After a plain build, it keeps what a link needs."""
        episodes = self._compile([tuning], [[m.name for m in self.modules]])[0]
        if episodes is None:
            name, (_, message) = next(iter(self._collector.failures.items()))
            raise UserError(
                f"Tuning needs every module to compile, and {name} fails:\n{message}"
            )
        if not tuning:
            self._plainly_shared = _shared(episodes)
        try:
            return self._link(tuning, episodes)
        except ToolError as error:
            lost = (self._plainly_shared - _shared(episodes)) & _undefined(episodes)
            keeps = {Calls(name): False for name in lost}
            if tuning and (mended := tuning.updated(keeps)) != tuning:
                return self.first(mended)
            raise UserError(f"The programs cannot be relinked: {error}") from None

    def touched(self, base: Build, tuning: Tuning) -> list[str]:
        """The modules that hold a call which `tuning` may decide otherwise."""
        before = base.tuning.rules if base.tuning else {}
        callers = collections.defaultdict(set)
        for calls, _ in before.items() ^ tuning.rules.items():
            callers[plain_name(calls.callee)].add(plain_name(calls.caller))
        found = []
        for name, episode in base.episodes.items():
            sites = episode.trace.call_sites
            functions = {"", *map(plain_name, sites.functions if sites else ())}
            if any(
                callers[callee] & functions for callee in functions & callers.keys()
            ):
                found.append(name)
        return found

    def variations(self, base: Build, tunings: list[Tuning]) -> list[Build | None]:
        """A build for each tuning, or None where it fails to compile or link."""
        compiled = self._compile(
            list(tunings), [self.touched(base, t) for t in tunings]
        )
        builds: list[Build | None] = []
        for tuning, episodes in zip(tunings, compiled, strict=True):
            try:
                builds.append(
                    None
                    if episodes is None
                    else self._link(tuning, {**base.episodes, **episodes})
                )
            except ToolError as error:
                cause = str(error).splitlines()[0]
                warn(f"a trial does not link, and is dropped: {cause}")
                builds.append(None)
        return builds

    def _compile(
        self, tunings: list[Tuning | None], modules: list[list[str]]
    ) -> list[dict[str, Episode] | None]:
        """One batch for all the tunings, which keeps the workers busy."""
        by_name = {module.name: module for module in self.modules}
        jobs = [
            Job(
                by_name[name],
                self._policy if tuning else None,
                record=bool(tuning),
                keep_object=True,
                tuning=tuning,
            )
            for tuning, names in zip(tunings, modules, strict=True)
            for name in names
        ]
        results = iter(self._collector.run(jobs))
        found = [
            {name: e for name in names if (e := next(results))} for names in modules
        ]
        return [
            e if len(e) == len(names) else None
            for e, names in zip(found, modules, strict=True)
        ]

    def _link(self, tuning: Tuning | None, episodes: Mapping[str, Episode]) -> Build:
        total, function_bytes = 0, collections.defaultdict[str, float](float)
        named = {
            name
            for e in episodes.values()
            if e.trace.call_sites
            for name in e.trace.call_sites.functions
        }
        for prefix, corpus in self._selection.corpora.items():
            with tempfile.TemporaryDirectory(prefix="compiler_opt.") as scratch:
                variant = self._variant(prefix, corpus, tuning, episodes, Path(scratch))
                for program in corpus.counted_programs:
                    size, functions = _measure(variant, program, named)
                    total += size
                    for name, cost in functions.items():
                        function_bytes[plain_name(name)] += cost
        return Build(tuning, episodes, total, dict(function_bytes))

    def _variant(
        self,
        prefix: str,
        corpus: Corpus,
        tuning: Tuning | None,
        episodes: Mapping[str, Episode],
        scratch: Path,
    ) -> Variant:
        policy = dataclasses.replace(self._policy, tuning=tuning) if tuning else None
        variant = Variant(corpus, self._collector.compiler, policy, scratch)
        for module in corpus.modules:
            if episode := episodes.get(prefix + module.name):
                variant.add(dataclasses.replace(episode, module=module))
        return variant


def _measure(
    variant: Variant, program: Program, named: Collection[str]
) -> tuple[int, dict[str, float]]:
    """A program's size, and the part of it that each `named` function has."""
    modules = [name for name in program.modules if name in variant.sizes]
    in_objects: dict[str, FunctionSize] = {}
    for size in (variant.sizes[name] for name in modules):
        for name, function in size.functions.items():
            if (
                name in named
                and (twin := in_objects.setdefault(name, function)) is not function
                and function.shared_key is None
            ):
                in_objects[name] = twin._replace(
                    bytes=twin.bytes + function.bytes, code=twin.code + function.code
                )
    if not program.link:
        return variant.estimate(modules), {n: f.bytes for n, f in in_objects.items()}
    linked = variant.link(program.link, None)
    return linked.text, _linked_costs(linked, in_objects)


def _linked_costs(
    linked: ObjectSize, in_objects: Mapping[str, FunctionSize]
) -> dict[str, float]:
    """The link says which functions live, and how large the copy that it kept is."""
    live = {name: f for name, f in linked.functions.items() if name in in_objects}
    folded = collections.Counter(function.place for function in live.values())
    return {
        name: (f.code + in_objects[name].bytes - in_objects[name].code)
        / folded[f.place]
        for name, f in live.items()
    }
