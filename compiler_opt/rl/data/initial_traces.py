"""The start of a new run: which modules do what, and the heuristic's decisions."""

import collections
import dataclasses
import math
from typing import NamedTuple

from compiler_opt.build.comparison import Comparison
from compiler_opt.build.jobs import JobResult, Unit
from compiler_opt.corpus.corpus import LARGE_CORPUS
from compiler_opt.corpus.split import hold_out, shuffled
from compiler_opt.recipe.policy import Policy
from compiler_opt.rl.data.evaluator import Evaluation
from compiler_opt.rl.data.module_sampler import NOTHING_TO_LEARN
from compiler_opt.rl.data.training_set import TrainingSet
from compiler_opt.rl.settings import Settings
from compiler_opt.rl.state.checkpoint import Identity, State

# A few dozen are enough for a vocabulary and a clone. More show which code is shared,
# which is worth the wait only where they are a good part of the corpus.
_TRACED_MODULES, _TRACED_IF_LARGE = 200, 24
# With fewer, too much of what the user ships would go unlearned.
_FEWEST_PROGRAMS = 4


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


class Split(NamedTuple):
    held_out: list[Unit]
    # In a fixed, shuffled order.
    trained: list[Unit]
    # How many to evaluate policies on, and how many to take initial traces of.
    num_evaluated: int
    num_traced: int


def split_units(units: TrainingSet, settings: Settings) -> Split:
    is_large = len(units.builder.selection.modules) > LARGE_CORPUS
    num_evaluated = settings.num_eval_modules
    num_traced = _TRACED_IF_LARGE if is_large else _TRACED_MODULES
    if settings.max_compiles:
        # Most of a small budget should still go to learning.
        num_evaluated = min(num_evaluated, max(settings.max_compiles // 10, 2))
        num_traced = min(num_traced, max(settings.max_compiles // 10, 1))
    held_out = _whole_programs(units, settings.held_out_fraction)
    if not held_out or (len(held_out) > num_evaluated // 2 and not units.baseline):
        held_out = hold_out(
            units.judged, settings.held_out_fraction, num_evaluated // 2
        )
    names = {unit.name for unit in held_out}
    every = shuffled(list(units.by_name.values()))
    trained = [unit for unit in every if unit.name not in names]
    return Split(held_out, trained, num_evaluated, num_traced)


def _whole_programs(units: TrainingSet, fraction: float) -> list[Unit]:
    """Only such code has a linked size of its own. The middling ones are taken."""
    programs = units.programs
    uses = collections.Counter(u.name for own in programs.values() for u in own)
    apart = [own for own in programs.values() if all(uses[u.name] == 1 for u in own)]
    if len(apart) < _FEWEST_PROGRAMS:
        return []
    apart.sort(key=lambda own: sum(unit.bitcode_bytes for unit in own))
    count = min(math.ceil(fraction * len(apart)), len(apart) - 1)
    first = (len(apart) - count) // 2
    return [unit for own in apart[first : first + count] for unit in own]
