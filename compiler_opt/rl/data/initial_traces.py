"""The start of a new run: which modules do what, and the heuristic's decisions."""

import dataclasses
import itertools

import numpy as np

from compiler_opt.base.console import note
from compiler_opt.base.errors import UserError
from compiler_opt.build.collector import Collector
from compiler_opt.build.comparison import Comparison
from compiler_opt.build.jobs import Job, JobResult, Unit
from compiler_opt.corpus.corpus import LARGE_CORPUS
from compiler_opt.corpus.split import hold_out, shuffled
from compiler_opt.problems.problem import FunctionProblem
from compiler_opt.recipe.policy import Policy
from compiler_opt.rl.data.evaluator import Evaluation
from compiler_opt.rl.data.module_sampler import NOTHING_TO_LEARN
from compiler_opt.rl.data.training_set import TrainingSet
from compiler_opt.rl.settings import Settings
from compiler_opt.rl.state.checkpoint import Identity, State

# A few dozen are enough for a vocabulary and a clone. More show which code is shared,
# which is worth the wait only where they are a good part of the corpus.
_SURVEYED_MODULES, _SURVEYED_IF_LARGE = 200, 24
_SECOND_CHANCES = 2


@dataclasses.dataclass(frozen=True)
class InitialTraces:
    held_out: list[Unit]
    # The held-out modules, and a sample of the rest.
    evaluated: list[Unit]
    # The heuristic's traces of a sample of the training modules.
    episodes: list[JobResult]

    def first_state(self, identity: Identity, policy: Policy) -> State:
        episodes, nothing = self.episodes, Comparison(0, 0)
        return State(
            identity,
            held_out=[module.name for module in self.held_out],
            evaluated=[module.name for module in self.evaluated],
            policy=policy,
            averaged=policy,
            best=policy,
            best_evaluation=Evaluation(nothing, nothing),
            set_aside={e.unit.name: NOTHING_TO_LEARN for e in episodes if not e.trace},
            kept={e.unit.name: frozenset(e.size.shared) for e in episodes},
        )


def survey(
    units: TrainingSet, settings: Settings, collector: Collector
) -> InitialTraces:
    corpus, every = units.builder.selection, list(units.by_name.values())
    num_evaluated, num_surveyed = settings.num_eval_modules, _SURVEYED_MODULES
    if len(corpus.modules) > LARGE_CORPUS:
        num_surveyed = _SURVEYED_IF_LARGE
    if settings.max_compiles:
        # Most of a small budget should still go to learning.
        num_evaluated = min(num_evaluated, max(settings.max_compiles // 10, 2))
        num_surveyed = min(num_surveyed, max(settings.max_compiles // 10, 1))
    judged = (
        [units.by_name[name] for name in units.counted] if units.baseline else every
    )
    held_out = hold_out(judged, settings.held_out_fraction, num_evaluated // 2)
    held_out_names = {module.name for module in held_out}
    rest = [m for m in shuffled(every) if m.name not in held_out_names]
    if isinstance(units.problem, FunctionProblem):
        evaluated = (held_out + rest)[:num_evaluated]
        sample = rest[: min(num_surveyed, settings.num_modules)]
        return InitialTraces(
            held_out, evaluated, _first_guesses(units, sample, collector)
        )
    # One ThinLTO link is many compiles.
    spent = itertools.accumulate((unit.cost for unit in rest), initial=0)
    num_surveyed = min(sum(cost < num_surveyed for cost in spent), len(rest))
    sample = rest[:num_surveyed]
    note(
        f"Recording the heuristic's decisions in {sum(unit.cost for unit in sample)} "
        "modules..."
    )
    episodes = collector.run_some([Job(module, record=True) for module in sample])
    failed = [module.name for module in sample if module.name in collector.failures]
    if len(failed) > max(len(episodes), 2):
        raise collector.too_many_failed(failed[0], len(failed), len(sample))
    if not any(episode.trace for episode in episodes):
        # The sample may have been unlucky. Calls are likeliest in the largest modules.
        untried = held_out + rest[num_surveyed:]
        untried.sort(key=lambda module: -module.bitcode_bytes)
        jobs = [Job(module, record=True) for module in untried[:_SECOND_CHANCES]]
        episodes = [*filter(None, collector.run(jobs)), *episodes]
        held_out = [m for m in held_out if m not in untried[:_SECOND_CHANCES]]
    if not any(episode.trace for episode in episodes):
        raise UserError(
            f"clang makes no inlining decisions in the {len(episodes)} modules tried "
            f"from {corpus}, so there is nothing to learn. Build the corpus at "
            "-Oz or -Os, without -fno-inline, from code whose functions make calls."
        )
    trained = [episode.unit for episode in episodes]
    trained += [m for m in rest[num_surveyed:][:num_evaluated] if m not in trained]
    evaluated = judged if units.baseline else (held_out + trained)[:num_evaluated]
    return InitialTraces(held_out, evaluated, episodes)


def _first_guesses(
    units: TrainingSet, sample: list[Unit], collector: Collector
) -> list[JobResult]:
    """Those that had a decision, with their traces."""
    problem, rng = units.problem, np.random.default_rng(0)
    assert isinstance(problem, FunctionProblem)
    note(f"Recording the decisions in {len(sample)} shards...")
    jobs = [
        problem.exploring(units.shards[u.name], units.fixed, 2, rng) for u in sample
    ]
    episodes = [e for e in collector.run_some(jobs) if e.finding.trace]
    if not episodes:
        raise UserError(
            f"The code that was tried has no decision of {problem.name}, so there is "
            "nothing to learn. Add a corpus with larger functions."
        )
    return [dataclasses.replace(e, trace=e.finding.trace) for e in episodes]
