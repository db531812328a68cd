"""The decisions of a compile."""

import dataclasses
import functools
from collections.abc import Collection, Iterable, Sequence

import numpy as np

from compiler_opt.binary.image import lasting_name

FORBIDDEN = -1e9


@dataclasses.dataclass(frozen=True, eq=False)
class CallSites:
    """Who calls whom at each decision. The plugin knows, and the channel does not."""

    functions: tuple[str, ...]
    callers: np.ndarray  # int64 [decisions], indices of `functions`
    callees: np.ndarray
    # The source file of each function that is static, and "" for the others.
    files: tuple[str, ...] = ()
    # The index of the tuning's rule that made each decision, or -1.
    rules: np.ndarray | None = None


@dataclasses.dataclass(frozen=True, eq=False)
class Trace:
    names: tuple[str, ...]
    features: np.ndarray  # int64 [decisions, names] or [decisions, candidates, names]
    actions: np.ndarray  # [decisions]; for inlining, 1 is "inline"
    # float32 [decisions, outputs], under a policy. What a mask forbids is `FORBIDDEN`.
    logits: np.ndarray | None = None
    call_sites: CallSites | None = None
    # In a trial of copies of functions: the number of the copy, for each decision.
    copies: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.actions)

    def at(self, rows: Sequence[int] | np.ndarray) -> "Trace":
        """Some of the decisions, without their call sites."""
        logits = None if self.logits is None else self.logits[rows]
        return Trace(self.names, self.features[rows], self.actions[rows], logits)

    def only(self, wanted: Collection[str]) -> "Trace":
        """With just those of its features."""
        kept = [i for i, name in enumerate(self.names) if name in wanted]
        if len(kept) == len(self.names):
            return self
        names = tuple(self.names[i] for i in kept)
        return dataclasses.replace(self, names=names, features=self.features[..., kept])


NO_DECISIONS = Trace((), np.zeros((0, 0), np.int64), np.zeros(0, np.int64))


def joined(traces: Sequence[Trace]) -> Trace:
    """The decisions of several compiles by one clang, without their call sites."""
    # The plugin sees more than the channel.
    common = set(min(traces, key=lambda trace: len(trace.names)).names)
    traces = [trace.only(common) for trace in traces]
    logits = [trace.logits for trace in traces if trace.logits is not None]
    return Trace(
        traces[0].names,
        np.concatenate([trace.features for trace in traces]),
        np.concatenate([trace.actions for trace in traces]),
        np.concatenate(logits) if len(logits) == len(traces) else None,
    )


def applied_rules(traces: Iterable[Trace]) -> list[int]:
    """The indices of the rules that made at least one decision."""
    used: set[int] = set()
    for trace in traces:
        if trace.call_sites and trace.call_sites.rules is not None:
            used.update(trace.call_sites.rules.tolist())
    return sorted(used - {-1})


@functools.lru_cache(maxsize=1 << 16)
def plain_name(name: str) -> str:
    """A function's name less the file of a rule's, and less ThinLTO's suffix."""
    return name.partition("@")[0].partition(".llvm.")[0]


def is_among(name: str, lasting_names: Collection[str]) -> bool:
    """For a function as a rule or a trace names it."""
    return bool(lasting_names) and lasting_name(plain_name(name)) in lasting_names
