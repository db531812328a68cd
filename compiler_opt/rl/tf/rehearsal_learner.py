"""The learner that only rehearses measured moves."""

from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from compiler_opt.base.errors import UserError
from compiler_opt.base.gin_files import blaming_gin
from compiler_opt.build.compiler import Compiler
from compiler_opt.corpus.selection import Selection
from compiler_opt.recipe.normalizer import Normalizer
from compiler_opt.rl.data.explorers import Explorer, Probing, configured_explorer
from compiler_opt.rl.data.rewards import Rollout
from compiler_opt.rl.settings import Settings
from compiler_opt.rl.tf.actor import Actor
from compiler_opt.rl.tf.network_learner import NetworkLearner, numbered
from compiler_opt.rl.tf.rehearsal import Rehearsal


class RehearsalLearner(NetworkLearner):
    name = "rehearsal"

    def _describe(self) -> dict[str, str]:
        return {}

    def explorer(
        self, settings: Settings, corpus: Selection, compiler: Compiler
    ) -> Explorer:
        explorer = configured_explorer(settings, corpus, compiler)
        if not isinstance(explorer, Probing):
            raise UserError(
                "The rehearsal learns from moves alone. It needs the plugin, and "
                "train_eval.credit='move'."
            )
        return explorer

    def _build(self, normalizer: Normalizer) -> None:
        self._reset_keras()
        with blaming_gin("build the network"):
            self._actor = Actor(normalizer)
            self._rehearsal = Rehearsal(self._actor, self._settings.in_compiles)
        self._actor.check_portable()

    _prepare = _build

    def learn(
        self, rollouts: Sequence[Rollout], rng: np.random.Generator
    ) -> dict[str, float]:
        assert self._rehearsal
        self._rehearsal.run(rollouts, rng)
        return {}

    def _variables(self) -> dict[str, tf.Variable]:
        return numbered({"network": self._actor.network.variables})
