"""How early a live range gets its register: the log of a factor on its priority."""

import dataclasses
import math
import struct
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from compiler_opt.build.jobs import Job
from compiler_opt.plugin.flags import has_register_hooks
from compiler_opt.problems.problem import AMOUNT_NOISE
from compiler_opt.problems.registers.problem import Decision, RegisterProblem
from compiler_opt.recipe.normalizer import whole_numbers
from compiler_opt.recipe.policy import PRIORITY, Policy

_LIMIT = 6  # As in plugin/source/RegAlloc/Priority.h.


class Priority(RegisterProblem):
    """The plugin scales LLVM's own rank. LLVM's channel shows only a range's size."""

    name, action = PRIORITY, "amount"
    instructions_a_job = 6000

    def first_guess(self, names: Sequence[str], values: np.ndarray) -> np.ndarray:
        return np.zeros((*values.shape[:-1], 1))

    def channel_options(self, base: Path) -> Sequence[str]:
        if has_register_hooks(self.clang.major):
            return []
        return [
            "-regalloc-enable-priority-advisor=release",
            f"-regalloc-priority-interactive-channel-base={base}",
        ]

    def consulted(self, job: Job, policy: Policy, seed: int | None) -> Job:
        assert job.task
        task = job.task._replace(asks_for_priority=has_register_hooks(self.clang.major))
        return super().consulted(dataclasses.replace(job, task=task), policy, seed)

    def decide(
        self,
        record: np.ndarray,
        network: Policy | None,
        rng: np.random.Generator | None,
    ) -> Decision:
        names, asks_plugin = (
            record.dtype.names or (),
            has_register_hooks(self.clang.major),
        )
        if asks_plugin:
            values = record.view(np.int64)
        else:
            values = np.concatenate([whole_numbers(record[name][0]) for name in names])
        mean = self.outputs(network, names, values)
        answer = amount = mean[0] + (AMOUNT_NOISE * rng.standard_normal() if rng else 0)
        if not asks_plugin:
            factor = math.exp(min(max(amount, -_LIMIT), _LIMIT))
            answer = min(values[names.index("li_size")] * factor, 2**31)
        return Decision(names, values, mean, amount, struct.pack("=f", answer))
