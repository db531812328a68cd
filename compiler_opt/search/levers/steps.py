"""The lever that gives each function its own steps. One trial changes them all."""

import collections
import dataclasses
import math
import random
import re
import time
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from compiler_opt.base.console import note
from compiler_opt.build.built import Built
from compiler_opt.build.jobs import Failure
from compiler_opt.build.trial_sizes import FRAME_BYTES, TrialSize
from compiler_opt.plugin.listing import TRIAL_PREFIX
from compiler_opt.problems.steps.families import Family, families_of, linked_functions
from compiler_opt.problems.steps.mutations import Mutation, Mutator, follow_ups
from compiler_opt.problems.steps.problem import leanings
from compiler_opt.recipe.catalogue import catalogue, kind_of
from compiler_opt.recipe.policy import STEPS
from compiler_opt.recipe.recipe import Recipe
from compiler_opt.recipe.tuning import Body, Steps
from compiler_opt.search.changes import ban_of
from compiler_opt.search.choices import Choices
from compiler_opt.search.state import SearchState

_INSTRUCTIONS_A_JOB = 16_000
_JOBS_AT_ONCE = 64
_BUILDS_TO_CONFIRM = 2
_BITS = {name: 1 << place for place, name in enumerate(catalogue().steps)}
_SLOW_KINDS = {name for name, step in catalogue().steps.items() if step.slows}
Trial = tuple["_Climber", Mutation]


@dataclasses.dataclass(eq=False)
class _Climber:
    """One family's progress within a round."""

    family: Family
    # As the folder has them, and the best since.
    confirmed: Steps
    steps: Steps
    # Tries since its last gain, and a bit for each kind with no seed that it has tried.
    misses: int
    tried: int
    sizes: dict[Steps, TrialSize] = dataclasses.field(default_factory=dict)
    queued: list[Mutation] = dataclasses.field(default_factory=list)
    leanings: dict[str, float] = dataclasses.field(default_factory=dict)

    @property
    def tries_a_wave(self) -> int:
        """Large functions go on improving for longest."""
        stake = self.family.first.instructions * len(self.family.bodies)
        patience = 2 + 9 * math.log2(1 + stake / 8) ** 1.5
        return max(math.ceil(3 * (1 - self.misses / patience)), 0)


class StepsLever:
    name = "steps"

    def __init__(
        self, state: SearchState, choices: Callable[[Recipe], Choices]
    ) -> None:
        self._state, self._choices = state, choices
        self._exhausted_at: Built | None = None
        self._job_seconds = 0.0

    @property
    def is_exhausted(self) -> bool:
        return self._exhausted_at is self._state.bare

    def run_round(self, rng: np.random.Generator) -> str | None:
        state, search = self._state, self._state.search
        after = _BUILDS_TO_CONFIRM + state.builds_for_shards
        if not state.budget.batch_of(1, state.trial_cost, after):
            return None
        climbers = list(map(self._climber, families_of(*state.shards())))
        choices = self._choices(state.bare.recipe)
        kinds = choices.steps()
        # A profile keeps all steps from hot functions.
        self._may_slow = choices.scope.may_slow or not state.bare.recipe.estimates_speed
        self._mutator = Mutator(
            kinds, search.step_results, random.Random(int(rng.integers(2**63)))
        )
        self._banned, tries = set(search.banned), 0
        # A link is dear, so each round goes on for longer before it confirms.
        for _ in range(min(3 + 2 * search.step_rounds, 16)):
            trials = [(c, m) for c in climbers for m in self._mutations(c)]
            if not trials and not tries:
                self._exhausted_at = state.bare
            if not (done := self._run_wave(trials)):
                break
            tries += done
        if not tries:
            return None
        self._confirm(climbers)
        search.attempts = {c.family.key: (c.misses, c.tried) for c in climbers}
        search.step_rounds += 1
        return f"{tries:6,} steps"

    def _climber(self, family: Family) -> _Climber:
        state = self._state
        steps = state.best.recipe.steps.get(family.first.body, ())
        return _Climber(
            family, steps, steps, *state.search.attempts.get(family.key, (0, 0))
        )

    def _mutations(self, climber: _Climber) -> Iterator[Mutation]:
        key = climber.family.key
        if any(ban_of("steps", body) in self._banned for body in climber.family.bodies):
            return
        queued, climber.queued = climber.queued, []
        banned = (
            {kind for kind in _BITS if f"{kind} {key}" in self._banned}
            if self._banned
            else set()
        )
        if not self._may_slow and climber.family.has_loops_or_switches:
            banned |= _SLOW_KINDS
        yield from (m for m in queued if banned.isdisjoint(map(kind_of, m.steps)))
        policy = self._state.bare.recipe.policy
        if not climber.leanings and policy and (network := policy.others.get(STEPS)):
            climber.leanings = leanings(network, climber.family.first)
        for _ in range(climber.tries_a_wave):
            excluded = {kind for kind, bit in _BITS.items() if climber.tried & bit}
            climber.misses += 1
            if mutation := self._mutator.mutate(
                climber.steps, excluded | banned, climber.leanings
            ):
                for step in mutation.added:
                    climber.tried |= _BITS.get(step, 0)  # A seeded one has no bit.
                if mutation.steps not in climber.sizes:
                    yield mutation

    def _run_wave(self, trials: Sequence[Trial]) -> int:
        """Returns how many of the trials it could afford."""
        state, batches, done = self._state, _batches(trials), 0
        outcomes = collections.defaultdict(list)
        while batches and (count := self._affordable_jobs()):
            now, batches = batches[:count], batches[count:]
            jobs = [
                batch[0][0].family.shard.trial(
                    [(c.family.first.symbol, m.steps) for c, m in batch],
                    state.bare.recipe,
                )
                for batch in now
            ]
            started = time.monotonic()
            results = state.builder.collector.attempt(jobs)
            self._job_seconds = (time.monotonic() - started) / len(jobs)
            for batch, result in zip(now, results, strict=True):
                done += len(batch)
                if isinstance(result, Failure):
                    self._blame(batch, result)
                    continue
                for (climber, mutation), size in zip(
                    batch, result.finding, strict=True
                ):
                    climber.sizes[mutation.steps] = size
                    outcomes[climber].append(mutation)
        for climber, mutations in outcomes.items():
            self._climb(climber, mutations)
        self._mutator.reweigh()
        return done

    def _affordable_jobs(self) -> int:
        state, budget = self._state, self._state.budget
        seconds = budget.seconds_left - _BUILDS_TO_CONFIRM * budget.build_seconds
        compiles = budget.compiles_left - _BUILDS_TO_CONFIRM * state.trial_cost
        return int(
            max(min(_JOBS_AT_ONCE, compiles, seconds / (self._job_seconds or 1)), 0)
        )

    def _climb(self, climber: _Climber, mutations: Sequence[Mutation]) -> None:
        sizes = climber.sizes
        if () not in sizes or climber.steps not in sizes:
            return

        def rank(mutation: Mutation) -> tuple[int, int]:
            return sizes[mutation.steps].bytes, len(mutation.steps)

        current = Mutation(climber.steps)
        safe = [
            m
            for m in mutations
            if sizes[m.steps].frame <= sizes[()].frame + FRAME_BYTES
        ]
        for mutation in mutations:
            saved = rank(current)[0] - rank(mutation)[0] if mutation in safe else 0
            self._mutator.learn(mutation, sizes[()].code, saved)
        if winners := sorted((m for m in safe if rank(m) < rank(current)), key=rank):
            if rank(winners[0])[0] < rank(current)[0]:
                climber.misses = 0
            climber.steps = winners[0].steps
            climber.queued = [
                m for m in follow_ups(winners[0], winners[1:3]) if m.steps not in sizes
            ]

    def _blame(self, batch: Sequence[Trial], failure: Failure) -> None:
        """The others of the batch get their turn again."""
        found = re.findall(rf"{re.escape(TRIAL_PREFIX)}(\d+)", failure.message)
        suspects = (
            [batch[int(found[-1])]] if found and int(found[-1]) < len(batch) else batch
        )
        for climber, mutation in suspects:
            kinds = list(map(kind_of, mutation.added)) if len(suspects) == 1 else []
            bans = [f"{kind} {climber.family.key}" for kind in kinds] or [
                ban_of("steps", climber.family.bodies[0])
            ]
            self._state.search.banned += [
                ban for ban in bans if ban not in self._banned
            ]
            self._banned.update(bans)
        for climber, mutation in batch:
            if mutation.added and (climber, mutation) not in suspects:
                climber.queued.append(mutation)
        climber, mutation = suspects[0]
        what = f"{len(suspects)} functions get no steps"
        if len(suspects) == 1:
            steps = " ".join(mutation.added) or "steps"
            what = f"{climber.family.first.symbol} is not given {steps} again"
        cause = failure.message.partition("\n")[0]
        note(f"A trial of steps failed, so {what}: {cause}")

    def _confirm(self, climbers: Sequence[_Climber]) -> None:
        """A link has the last word. It sees folding and outlining, as no trial does."""
        state, before = self._state, self._state.best
        changed = [c for c in climbers if c.steps != c.confirmed]
        if not changed or not (
            built := state.candidates.build(self._recipe(climbers), before)
        ):
            return
        if state.late_flags:
            # Shared code belongs to no one function, so only the total can tell.
            state.offer_late(built)
            return
        old, new = linked_functions(before), linked_functions(built)
        losers = []
        for climber in (c for c in changed if c.family.symbols):
            was, now = climber.sizes[climber.confirmed], climber.sizes[climber.steps]
            tables = (was.bytes - was.code) - (now.bytes - now.code)
            family = climber.family
            saved = (
                family.code_in(old)
                - family.code_in(new)
                + tables * family.copies_in(old)
            )
            if saved < 0 or (not saved and len(climber.steps) > len(climber.confirmed)):
                losers.append(climber)
        for climber in losers:
            climber.steps = climber.confirmed
            climber.misses += 6
        again = (
            state.candidates.build(self._recipe(climbers), built) if losers else None
        )
        state.offer_late(min(filter(None, (again, built)), key=lambda b: b.size.flash))

    def _recipe(self, climbers: Sequence[_Climber]) -> Recipe:
        state = self._state
        # Lines that match nothing here may be for a program that was left out.
        others = state.best.recipe.steps if state.builder.selection.left_out else {}
        steps: dict[Body, Steps] = dict(others)
        steps.update((body, c.steps) for c in climbers for body in c.family.bodies)
        return state.best.recipe.changed(steps={b: s for b, s in steps.items() if s})


def _batches(trials: Sequence[Trial]) -> list[list[Trial]]:
    """Each is of one shard. A function's first trial also sizes what it must beat."""
    by_climber: dict[_Climber, list[Trial]] = {}
    for climber, mutation in trials:
        if climber not in by_climber:
            unknown = {(), climber.confirmed, climber.steps} - climber.sizes.keys()
            by_climber[climber] = [
                (climber, Mutation(steps)) for steps in sorted(unknown)
            ]
        by_climber[climber].append((climber, mutation))
    open_batches: dict[str, tuple[list[Trial], int]] = {}
    batches: list[list[Trial]] = []
    for climber, own in by_climber.items():
        shard = climber.family.shard.module.name
        batch, size = open_batches.get(shard, ([], _INSTRUCTIONS_A_JOB))
        if size >= _INSTRUCTIONS_A_JOB:
            batches.append(batch := [])
            size = 0
        batch += own
        open_batches[shard] = batch, size + len(own) * climber.family.first.instructions
    return batches
