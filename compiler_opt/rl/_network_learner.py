"""What the learners share: the network, the way that it starts, and its export."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from compiler_opt._console import note
from compiler_opt.policy._normalizer import Normalizer
from compiler_opt.policy._policy import Policy
from compiler_opt.policy._trace import Trace, joined
from compiler_opt.rl._actor import Actor
from compiler_opt.rl._cloning import clone, network_inputs
from compiler_opt.rl._export import export_policies
from compiler_opt.rl.inlining.config import get_observation_processing_layer_creator

# A trial network of this shape finds bad bindings before any time goes into compiles.
TRIAL_INPUTS = Normalizer.from_vocabulary({"trial": np.arange(2)})


class NetworkLearner:
    """Half of a `Learner`. Without a warm start, it clones the heuristic first."""

    _actor: Actor

    def __init__(self, features: Sequence[str], warm_start: Policy | None) -> None:
        self._warm_start = warm_start
        self._preprocessing = get_observation_processing_layer_creator()
        self._preprocessing.check_features(features)
        if warm_start:
            warm_start.normalizer.columns_in(features)

    def _network_identity(self) -> dict[str, str]:
        return {"network": str(self._actor), "network inputs": str(self._preprocessing)}

    def _prepare(self, normalizer: Normalizer) -> None:
        """Builds `_actor`, and all the other variables."""
        raise NotImplementedError

    def _observe(self, inputs: np.ndarray) -> None:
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
