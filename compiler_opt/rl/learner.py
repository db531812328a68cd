"""What the training loop asks of a learner."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Protocol

import numpy as np

from compiler_opt.build.compiler import Compiler
from compiler_opt.corpus.selection import Selection
from compiler_opt.recipe.policy import Policy
from compiler_opt.recipe.trace import Trace
from compiler_opt.rl.data.explorers import Explorer
from compiler_opt.rl.data.rewards import Rollout
from compiler_opt.rl.settings import Settings


class Learner(Protocol):
    """Either `start` or `restore` comes first. Randomness comes only from `rng`."""

    @property
    def identity(self) -> Mapping[str, str]:
        """Named settings that a resumed run must not change."""

    def explorer(
        self, settings: Settings, corpus: Selection, compiler: Compiler
    ) -> Explorer:
        """The way to gather the experience that it learns from."""

    def start(self, heuristic: Sequence[Trace], rng: np.random.Generator) -> None:
        """Begins a new run, given some of the heuristic's decisions."""

    def restore(self, policy: Policy, arrays: Mapping[str, np.ndarray]) -> None:
        """Continues from what `policy` and `arrays` returned."""

    def learn(
        self, rollouts: Sequence[Rollout], rng: np.random.Generator
    ) -> dict[str, float]:
        """Trains on one round's experience, and returns metrics."""

    def policy(self) -> Policy:
        """The current policy."""

    def arrays(self) -> dict[str, np.ndarray]:
        """All the state that further learning depends on."""

    def export(self, policy: Policy, root: Path) -> None:
        """Writes `saved_policy` and `saved_collect_policy` under `root`."""
