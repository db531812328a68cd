"""Ways to spend a round's compiles on experience."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Protocol

import numpy as np

from compiler_opt.base.console import warn
from compiler_opt.build.collector import Collector
from compiler_opt.build.compiler import Compiler
from compiler_opt.build.jobs import Job, JobResult
from compiler_opt.corpus.selection import Selection
from compiler_opt.problems.inlining.probes import Findings, Planner, Probes
from compiler_opt.problems.inlining.problem import Inlining
from compiler_opt.problems.known import problem_named
from compiler_opt.recipe.recipe import Recipe
from compiler_opt.rl.data.linked_shares import LinkedShares, RoundLinker, run_groups
from compiler_opt.rl.data.rewards import Rewards, Rollout
from compiler_opt.rl.settings import Settings


class Explorer(Protocol):
    @property
    def compiles_per_module(self) -> int:
        """The most that one module can cost in a round."""

    def explore(
        self,
        collector: Collector,
        linker: RoundLinker,
        greedy: Sequence[Job],
        rng: np.random.Generator,
    ) -> list[list[JobResult]]:
        """Each module's episodes, given the job that would compile it greedily.

        It may run on another thread, ahead of earlier rounds, and so keeps no state.
        """

    def has_decisions(self, first: JobResult) -> bool:
        """Whether the module of this episode has anything to teach."""

    def score(
        self,
        groups: Sequence[Sequence[JobResult]],
        rewards: Rewards,
        collector: Collector,
        linker: RoundLinker,
    ) -> list[Rollout]:
        """Turns what `explore` found into experience, one round after another."""


def new_seed(rng: np.random.Generator) -> int:
    return int(rng.integers(2**63))


@dataclasses.dataclass(frozen=True)
class Sampling:
    """Compiles each module `repeats` times, and credits whole compiles."""

    repeats: int
    is_greedy: bool = False
    # By the policy's version: the share of decisions to reverse, instead of sampling.
    epsilon: Callable[[int], float] | None = None

    @property
    def compiles_per_module(self) -> int:
        return max(self.repeats, 2)  # A lone rollout may need a baseline.

    def explore(
        self,
        collector: Collector,
        linker: RoundLinker,
        greedy: Sequence[Job],
        rng: np.random.Generator,
    ) -> list[list[JobResult]]:
        def rollout(job: Job) -> Job:
            seed = None if self.is_greedy else new_seed(rng)
            return dataclasses.replace(job, seed=seed, record=True)

        if self.epsilon and (policy := greedy[0].recipe.policy):
            policy = policy.epsilon_greedy(self.epsilon(greedy[0].policy_version))
            greedy = [dataclasses.replace(job, recipe=Recipe(policy)) for job in greedy]
        groups = [[rollout(job) for _ in range(self.repeats)] for job in greedy]
        return linker.run(collector, groups)

    def has_decisions(self, first: JobResult) -> bool:
        return bool(first.trace)

    def score(
        self,
        groups: Sequence[Sequence[JobResult]],
        rewards: Rewards,
        collector: Collector,
        linker: RoundLinker,
    ) -> list[Rollout]:
        episodes = [group[0] for group in groups]
        if self.repeats > 1:
            scored = (rewards.against_each_other(g) for g in groups if len(g) > 1)
            rollouts = [rollout for group in scored for rollout in group]
        else:
            known = rewards.averages
            new = [[Job(e.unit)] for e in episodes if e.unit.name not in known]
            rewards.start_averages([e for g in linker.run(collector, new) for e in g])
            rollouts = [
                rewards.against_average(e) for e in episodes if e.unit.name in known
            ]
        rewards.note_sharing(episodes)
        return rollouts


@dataclasses.dataclass(frozen=True)
class Probing:
    """Compiles each module greedily, and then with scattered decisions reversed."""

    compiles_per_module: int
    # By the policy's version: the most that a probe reverses, of a module's decisions.
    epsilon: Callable[[int], float] | None = None
    problem: Inlining = dataclasses.field(default_factory=Inlining)

    def explore(
        self,
        collector: Collector,
        linker: RoundLinker,
        greedy: Sequence[Job],
        rng: np.random.Generator,
    ) -> list[list[JobResult]]:
        def planning(job: Job) -> Job:
            share = self.epsilon(job.policy_version) if self.epsilon else 1
            planner = Planner(
                self.compiles_per_module - 1,
                new_seed(rng),
                share,
                self.problem.moves_whole_callees,
            )
            return dataclasses.replace(job, record=True, analysis=planner)

        def probes(job: Job, base: JobResult | None) -> list[Job]:
            return [
                dataclasses.replace(job, record=True, variation=p, analysis=p)
                for p in (base.finding.probes if base else ())
            ]

        greedy = list(map(linker.prepared, greedy))
        bases = collector.run(list(map(planning, greedy)))
        trials = run_groups(collector, list(map(probes, greedy, bases)))
        groups = [
            [base, *group] if base else []
            for base, group in zip(bases, trials, strict=True)
        ]
        if not (links := linker.link(collector, groups)):
            return groups
        return [
            [_as_linked(e, i, links) for i, e in enumerate(group)] for group in groups
        ]

    def has_decisions(self, first: JobResult) -> bool:
        return bool(first.finding.probes)

    def score(
        self,
        groups: Sequence[Sequence[JobResult]],
        rewards: Rewards,
        collector: Collector,
        linker: RoundLinker,
    ) -> list[Rollout]:
        rewards.note_sharing([group[0] for group in groups])
        return [
            _measured_moves(trial, base.finding, rewards, self.problem)
            for base, *trials in groups
            for trial in trials
        ]


def _as_linked(
    episode: JobResult, index: int, links: Sequence[LinkedShares]
) -> JobResult:
    """A probe's changes, as the greedy compiles' link and its own have them."""
    finding = episode.finding
    if index and episode.job.keep_output:
        changes = []
        for change in finding.changes:
            was, now = (
                links[i].weight(episode.unit, change.function) for i in (0, index)
            )
            # A policy treats twins alike, and so would keep them folded.
            now = was if was and now else now
            changes.append(
                change._replace(before=was * change.before, after=now * change.after)
            )
        finding = dataclasses.replace(finding, changes=changes)
    return dataclasses.replace(episode, finding=finding, output=b"")


def _measured_moves(
    trial: JobResult, plan: Probes, rewards: Rewards, problem: Inlining
) -> Rollout:
    findings: Findings = trial.finding
    saved = np.zeros(len(findings.trace))
    for move, _, shared_key, before, after in findings.changes:
        saved[move] += (before - after) * rewards.share(trial.unit, shared_key)
    # In a link, a move that changes nothing is a reason to leave the heuristic alone.
    rows = np.flatnonzero((np.abs(saved) >= 0.5) | problem.moves_whole_callees)
    return Rollout(
        findings.trace.at(rows),
        np.clip(saved[rows], -problem.limit_bytes, problem.limit_bytes),
        trial.job.policy_version,
        plan.visited,
    )


def configured_explorer(
    settings: Settings, corpus: Selection, compiler: Compiler
) -> Sampling | Probing:
    if settings.credit == "move":
        samples = (each.modules[0] for each in corpus.corpora)
        if all(map(compiler.can_size_functions, samples)):
            problem = problem_named(settings.problem, compiler.capabilities.clang)
            assert isinstance(problem, Inlining)
            return Probing(settings.rollouts_per_module, problem=problem)
        warn(
            "measuring single moves needs the plugin, and ELF or WebAssembly. Whole "
            "modules are credited instead, which learns far more slowly."
        )
    return Sampling(settings.rollouts_per_module, is_greedy=not settings.samples)
