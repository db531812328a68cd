"""What the learners share: the network, the way that it starts, and its export."""

import abc
import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import tensorflow as tf

from compiler_opt.base.console import note, warn
from compiler_opt.base.errors import UserError
from compiler_opt.problems.inlining.move_file import read_moves
from compiler_opt.problems.inlining.problem import Inlining
from compiler_opt.problems.problem import FunctionProblem, Problem
from compiler_opt.recipe.normalizer import Normalizer
from compiler_opt.recipe.policy import INLINING, Policy
from compiler_opt.recipe.recipe import ForeignModel
from compiler_opt.recipe.trace import FORBIDDEN, Trace, joined
from compiler_opt.rl.data.rewards import Rollout
from compiler_opt.rl.inlining.config import get_observation_processing_layer_creator
from compiler_opt.rl.settings import Settings
from compiler_opt.rl.tf.actor import Actor
from compiler_opt.rl.tf.cloning import clone, distil, imitate, network_inputs
from compiler_opt.rl.tf.export import export_policies
from compiler_opt.rl.tf.rehearsal import Rehearsal


def check_optimizer(owner: str, optimizer: object) -> None:
    if not hasattr(optimizer, "apply_gradients"):
        raise UserError(
            f"{owner}.optimizer must be an optimizer, such as "
            "@tf.train.AdamOptimizer(). To change only a few settings, start your gin "
            "file by including a shipped one, as in: include 'ppo_nn_agent.gin'"
        )


def numbered(groups: Mapping[str, Sequence[tf.Variable]]) -> dict[str, tf.Variable]:
    return {
        f"{group}/{index}": variable
        for group, variables in groups.items()
        for index, variable in enumerate(variables)
    }


class NetworkLearner(abc.ABC):
    """Most of a `Learner`. Without a warm start, it clones the heuristic first."""

    name: str
    _actor: Actor
    _rehearsal: Rehearsal | None = None

    def __init__(
        self,
        settings: Settings,
        problem: Problem,
        features: Sequence[str] | None,
        warm_start: Policy | ForeignModel | None = None,
        summary_dir: Path | None = None,
    ) -> None:
        self._settings, self._summary_dir = settings, summary_dir
        self._problem = problem
        self._warm_start, self._features = warm_start, features
        self._preprocessing = get_observation_processing_layer_creator()
        if features is not None:
            self._preprocessing.check_features(features)
            if isinstance(warm_start, Policy):
                warm_start.normalizer.columns_in(features)
            elif warm_start:
                warm_start.check_features(tuple(features))
        is_for_ppo = (
            settings.use_random_network_distillation or settings.microbatch_size
        )
        if is_for_ppo and self.name != "ppo":
            raise UserError(
                "train_eval.use_random_network_distillation and microbatch_size are "
                f"for PPO, and train_eval.learner is '{self.name}'. Leave them unset."
            )
        # A trial agent finds bad bindings before any time goes into compiles.
        self._build(Normalizer.from_vocabulary({"trial": np.arange(2)}))
        if settings.moves_from and not self._rehearsal:
            raise UserError(
                "train_eval.moves_from is for inlining, with the learner 'ppo' or "
                "'rehearsal'. Leave it unset."
            )
        self._moves = [
            read_moves(path, features or ()) for path in settings.search_folders
        ]
        self.identity = {
            "train_eval.learner": self.name,
            "network": str(self._actor),
            "network inputs": str(self._preprocessing),
            **self._describe(),
        }

    @abc.abstractmethod
    def _build(self, normalizer: Normalizer) -> None:
        """Builds `_actor` and the agent, quickly."""

    @abc.abstractmethod
    def _prepare(self, normalizer: Normalizer) -> None:
        """Builds them for real, with the training step and so all the variables."""

    @abc.abstractmethod
    def _describe(self) -> dict[str, str]:
        """The learner's own part of `identity`."""

    @abc.abstractmethod
    def _variables(self) -> dict[str, tf.Variable]: ...

    def _reset_keras(self) -> None:
        tf.keras.utils.set_random_seed(self._settings.seed)
        # An optimizer lists its state by name, and layers are named by a counter.
        tf.keras.backend.reset_uids()

    def arrays(self) -> dict[str, np.ndarray]:
        arrays = {name: np.asarray(v.numpy()) for name, v in self._variables().items()}
        return arrays | (self._rehearsal.arrays() if self._rehearsal else {})

    def restore(self, policy: Policy, arrays: Mapping[str, np.ndarray]) -> None:
        self._prepare(policy.normalizer)
        for name, variable in self._variables().items():
            variable.assign(arrays[name])
        if self._rehearsal:
            self._rehearsal.restore(arrays)

    def _observe(self, inputs: np.ndarray) -> None:  # noqa: B027
        """Shows a learner that standardises its inputs what they are like."""

    def start(self, heuristic: Sequence[Trace], rng: np.random.Generator) -> None:
        trace, problem = joined(heuristic), self._problem
        trace = trace.only(self._features or trace.names)
        if problem.num_candidates:
            assert trace.logits is not None
            rows = trace.features[trace.logits > FORBIDDEN / 2]
            trace = Trace(trace.names, rows, np.zeros(len(rows)))
        teacher = self._warm_start if isinstance(self._warm_start, Policy) else None
        seen = joined([trace, *(moves.trace for moves in self._moves)])
        self._prepare(self._normalizer(seen, teacher))
        self._observe(network_inputs(self._actor, trace))
        if teacher and self._actor.copy_weights(teacher):
            note("Starting from the warm-start policy's weights.")
        elif isinstance(problem, FunctionProblem):
            if teacher and teacher.choices != problem.choices:
                warn("the warm start chose among other steps, and is not used.")
                teacher = None
            outputs = problem.outputs(teacher, trace.names, trace.features)
            imitate(self._actor, trace, outputs, rng)
        elif self._warm_start and not isinstance(self._warm_start, Policy):
            distil(self._actor, trace, self._warm_start, rng)
        else:
            # Only a teacher can be asked about the calls of a search's moves.
            taught = seen if teacher else trace
            agreement = clone(self._actor, taught, rng, teacher)
            source = "the warm start into this network" if teacher else "the heuristic"
            note(
                f"Cloned {source}: {agreement:.1%} of {len(taught):,} decisions agree."
            )
        if self._moves and self._rehearsal and isinstance(problem, Inlining):
            note(f"Rehearsing {sum(len(m.trace) for m in self._moves):,} moves...")
            limit = problem.limit_bytes
            rollouts = [
                Rollout(moves, np.clip(saved, -limit, limit), visited=seen)
                for moves, saved in self._moves
            ]
            self._rehearsal.run(rollouts, rng)

    def _normalizer(self, trace: Trace, teacher: Policy | None) -> Normalizer:
        preprocessing = self._preprocessing
        is_new = self._problem.name != INLINING
        normalizer = preprocessing.normalizer(trace.names, trace.features, is_new)
        if not teacher or preprocessing.vocabulary is not None:
            return normalizer
        known = {feature.name: feature for feature in teacher.normalizer.features}
        features = tuple(
            f if f.name in preprocessing.fixed_buckets else known.get(f.name, f)
            for f in normalizer.features
        )
        return dataclasses.replace(normalizer, features=features)

    def policy(self) -> Policy:
        return self._actor.policy()

    def export(self, policy: Policy, root: Path) -> None:
        export_policies(policy, root)
