"""What the learners share: the network, the way that it starts, and its export."""

import abc
import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import tensorflow as tf

from compiler_opt.base.console import note
from compiler_opt.base.errors import UserError, check_choice, check_number
from compiler_opt.recipe.normalizer import Normalizer
from compiler_opt.recipe.policy import Policy
from compiler_opt.recipe.trace import Trace, joined
from compiler_opt.rl.inlining.config import get_observation_processing_layer_creator
from compiler_opt.rl.tf.actor import Actor
from compiler_opt.rl.tf.cloning import clone, network_inputs
from compiler_opt.rl.tf.export import export_policies


@dataclasses.dataclass(frozen=True)
class LearnerSettings:
    """Named as their `train_eval` bindings."""

    seed: int
    num_iterations: int
    batch_size: int
    train_sequence_length: int
    use_random_network_distillation: bool
    microbatch_size: int | None = None

    def __post_init__(self) -> None:
        for name in ("num_iterations", "batch_size", "train_sequence_length"):
            check_number(f"train_eval.{name}", getattr(self, name), 1, whole=True)
        name = "use_random_network_distillation"
        check_choice(f"train_eval.{name}", getattr(self, name), True, False)
        if self.microbatch_size is not None:
            check_number(
                "train_eval.microbatch_size", self.microbatch_size, 1, whole=True
            )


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

    def __init__(
        self,
        settings: LearnerSettings,
        features: Sequence[str],
        warm_start: Policy | None = None,
        summary_dir: Path | None = None,
    ) -> None:
        self._settings, self._summary_dir = settings, summary_dir
        self._warm_start = warm_start
        self._preprocessing = get_observation_processing_layer_creator()
        self._preprocessing.check_features(features)
        if warm_start:
            warm_start.normalizer.columns_in(features)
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
        return {name: np.asarray(v.numpy()) for name, v in self._variables().items()}

    def restore(self, policy: Policy, arrays: Mapping[str, np.ndarray]) -> None:
        self._prepare(policy.normalizer)
        for name, variable in self._variables().items():
            variable.assign(arrays[name])

    def _observe(self, inputs: np.ndarray) -> None:  # noqa: B027
        """Shows a learner that standardises its inputs what they are like."""

    def start(self, heuristic: Sequence[Trace], rng: np.random.Generator) -> None:
        trace, teacher = joined(heuristic), self._warm_start
        normalizer = self._preprocessing.normalizer(trace.names, trace.features)
        if teacher and self._preprocessing.vocabulary is None:
            known = {feature.name: feature for feature in teacher.normalizer.features}
            fixed = self._preprocessing.fixed_buckets
            features = tuple(
                f if f.name in fixed else known.get(f.name, f)
                for f in normalizer.features
            )
            normalizer = dataclasses.replace(normalizer, features=features)
        self._prepare(normalizer)
        self._observe(network_inputs(self._actor, trace))
        if teacher and self._actor.copy_weights(teacher):
            note("Starting from the warm-start policy's weights.")
            return
        agreement = clone(self._actor, trace, rng, teacher)
        source = "the warm start into this network" if teacher else "the heuristic"
        note(f"Cloned {source}: {agreement:.1%} of {len(trace):,} decisions agree.")

    def policy(self) -> Policy:
        return self._actor.policy()

    def export(self, policy: Policy, root: Path) -> None:
        export_policies(policy, root)
