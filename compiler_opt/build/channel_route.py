"""Applies a policy to one compile through LLVM's interactive channel."""

import dataclasses
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from pathlib import Path

import numpy as np

from compiler_opt.recipe.advisors import follow_feature, follow_policy, follow_script
from compiler_opt.recipe.policy import Policy
from compiler_opt.recipe.trace import Trace
from compiler_opt.toolchain.channel import Advisor, Channel, Decide
from compiler_opt.toolchain.probe import DEFAULT_DECISION, Capabilities
from compiler_opt.toolchain.process import Child, ToolError


@dataclasses.dataclass(frozen=True)
class ChannelRoute:
    capabilities: Capabilities
    folder: Path
    # Starts the compile, with these flags added.
    start: Callable[[Sequence[str]], AbstractContextManager[Child]]

    def follow(self, policy: Policy, seed: int | None, flags: Sequence[str]) -> Trace:
        logits: list[np.ndarray] = []
        trace = self.ask(follow_policy(policy, seed, logits), flags)
        pairs = np.array(logits, np.float32).reshape(-1, 2)
        return dataclasses.replace(trace, logits=pairs)

    def follow_heuristic(self) -> Trace:
        slot = self.capabilities.default_slot
        if slot is None:
            raise ToolError("this clang does not reveal its heuristic's decisions")
        trace = self.ask(follow_feature(slot), include_default=True)
        if slot != DEFAULT_DECISION:  # It has overwritten a feature.
            return self.ask(follow_script(trace.actions.tolist()))
        return trace.only(set(trace.names) - {DEFAULT_DECISION})

    def ask(
        self,
        advisor: Advisor,
        flags: Sequence[str] = (),
        *,
        include_default: bool = False,
    ) -> Trace:
        recorder = _Recorder(advisor)
        with (
            Channel(self.folder) as channel,
            self.start(
                [*channel.flags(include_default=include_default), *flags]
            ) as clang,
        ):
            channel.serve(clang, recorder)
        return recorder.trace()


class _Recorder:
    """An advisor that passes questions on, and keeps them with their answers."""

    def __init__(self, advisor: Advisor) -> None:
        self._advisor = advisor
        self._names: tuple[str, ...] = ()
        self._rows: list[np.ndarray] = []
        self._actions: list[bool] = []

    def __call__(self, names: tuple[str, ...]) -> Decide:
        self._names = names
        decide = self._advisor(names)

        def record(values: np.ndarray) -> bool:
            self._rows.append(values)
            self._actions.append(decide(values))
            return self._actions[-1]

        return record

    def trace(self) -> Trace:
        shape = len(self._rows), len(self._names)
        features = np.array(self._rows, np.int64).reshape(shape)
        return Trace(self._names, features, np.array(self._actions, np.int64))
