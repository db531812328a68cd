"""What the builder returns: the programs made by one recipe, or why there are none."""

import collections
import dataclasses
import functools
from collections.abc import Collection, Mapping, Sequence

from compiler_opt.binary.sizes import FunctionSize, Size
from compiler_opt.build.collector import described
from compiler_opt.build.estimate import estimate
from compiler_opt.build.jobs import Failure, JobResult, Part
from compiler_opt.build.outputs import fold_shares, merged_functions, with_tables
from compiler_opt.build.plan import Plan
from compiler_opt.corpus.links import Program
from compiler_opt.recipe.recipe import Recipe
from compiler_opt.recipe.trace import plain_name
from compiler_opt.recipe.tuning import Body, Steps


@dataclasses.dataclass(frozen=True)
class Failed:
    """It has no size, and never turns into an estimate."""

    recipe: Recipe
    failures: Sequence[Failure]
    # The compiles that did succeed.
    compiles: Mapping[str, JobResult]

    @property
    def units(self) -> tuple[str, ...]:
        return tuple(failure.job.unit.name for failure in self.failures)

    def __str__(self) -> str:
        return described(self.failures[0])


@dataclasses.dataclass(frozen=True)
class Built:
    recipe: Recipe
    plan: Plan
    # By the name of the module or LTO source, and of the program.
    compiles: Mapping[str, JobResult]
    links: Mapping[str, JobResult]

    @property
    def programs(self) -> Sequence[Program]:
        """Those that count toward the total."""
        return self.plan.programs

    @property
    def applied_steps(self) -> dict[Body, Steps]:
        every = (*self.compiles.values(), *self.links.values())
        bodies = {f.body for e in every for shard in e.listing for f in shard.functions}
        return {
            body: steps for body, steps in self.recipe.steps.items() if body in bodies
        }

    @property
    def is_estimate(self) -> bool:
        return not all(program.link for program in self.programs)

    @functools.cached_property
    def size(self) -> Size:
        return Size.total(map(self.size_of, self.programs))

    @property
    def fits(self) -> bool:
        return all(r.fits for link in self.links.values() for r in link.memory.regions)

    def size_of(self, program: Program) -> Size:
        if program.link:
            return self.links[program.name].size.whole
        return self.estimate_of(program)

    def parts_of(self, program: Program) -> dict[str, Part]:
        """Its objects: those that it was given, and those that LTO made."""
        outcomes = [self.compiles[m] for m in program.modules if m in self.compiles]
        outcomes += [self.links[program.name]] if program.link else []
        return {name: part for e in outcomes for name, part in e.parts.items()}

    def estimate_of(
        self, program: Program, only: Collection[str] | None = None
    ) -> Size:
        """As if its objects, or those of `only` these units, were linked with no GC."""
        parts = [
            part
            for name, part in self.parts_of(program).items()
            if only is None
            or (name if name in self.compiles else program.lto_name) in only
        ]
        return estimate([part.size for part in parts], [part.tables for part in parts])

    def functions_of(self, program: Program) -> dict[str, FunctionSize]:
        """Those that it keeps, each with its unwind and exception tables."""
        objects = [part.size for part in self.parts_of(program).values()]
        if not program.link:
            return merged_functions(objects)
        return with_tables(self.links[program.name].size.functions, objects)

    @functools.cached_property
    def recorded(self) -> dict[str, JobResult]:
        """By unit, the compiles and links whose decisions were recorded."""
        every = (*self.compiles.values(), *self.links.values())
        return {outcome.unit.name: outcome for outcome in every if outcome.job.record}

    @functools.cached_property
    def function_bytes(self) -> dict[str, float]:
        """What each function that a decision names adds to the total, by plain name."""
        sites = (outcome.trace.call_sites for outcome in self.recorded.values())
        named = {plain_name(name) for each in sites if each for name in each.functions}
        costs = collections.defaultdict[str, float](float)
        for program in self.programs:
            functions = self.functions_of(program)
            wanted = {name for name in functions if plain_name(name) in named}
            shares = (
                fold_shares(functions, wanted)
                if program.link
                else dict.fromkeys(sorted(wanted), 1.0)
            )
            for name, share in shares.items():
                costs[plain_name(name)] += functions[name].bytes * share
        return dict(costs)
