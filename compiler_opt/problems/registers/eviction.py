"""Which register's live ranges to evict. The last candidate is to evict none."""

import struct
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from compiler_opt.problems.problem import sampled
from compiler_opt.problems.registers.problem import Decision, RegisterProblem
from compiler_opt.recipe.normalizer import REAL_SCALE, whole_numbers
from compiler_opt.recipe.policy import EVICTION, Policy
from compiler_opt.recipe.trace import FORBIDDEN

MASK = "mask"
# LLVM's other features are real, and all but `progress` have a value for each
# candidate.
WHOLE_FEATURES = (MASK, "is_free", "is_hint", "is_local", "max_stage", "min_stage")
SHARED_FEATURE = "progress"


class Eviction(RegisterProblem):
    name, action, num_candidates = EVICTION, "candidate", 33

    def first_guess(self, names: Sequence[str], values: np.ndarray) -> np.ndarray:
        """Much like LLVM's, which no channel tells: few hints, little weight."""
        hints, weight = (
            values[..., [names.index(name)]] / REAL_SCALE
            for name in ("nr_broken_hints", "use_def_density")
        )
        return -3 * hints - 8 * np.sqrt(np.maximum(weight, 0))

    def channel_options(self, base: Path) -> Sequence[str]:
        return [
            "-regalloc-enable-advisor=release",
            f"-regalloc-evict-interactive-channel-base={base}",
        ]

    def decide(
        self,
        record: np.ndarray,
        network: Policy | None,
        rng: np.random.Generator | None,
    ) -> Decision:
        allowed = record[MASK][0] != 0
        names = tuple(name for name in record.dtype.names or () if name != MASK)
        values = np.empty((len(allowed), len(names)), np.int64)
        for column, name in enumerate(names):
            values[:, column] = whole_numbers(record[name][0])
        logits = np.full(len(allowed), FORBIDDEN)
        logits[allowed] = self.outputs(network, names, values[allowed])[:, 0]
        choice = int(sampled(logits, rng))
        answer = struct.pack("=q", choice)
        return Decision(names, values, logits, choice, answer, allowed.sum() < 2)
