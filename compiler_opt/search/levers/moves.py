"""The changes that are worth trying, and which of them to try together."""

import bisect
import collections
import dataclasses
import math
import zlib
from collections.abc import Collection, Iterator, Mapping, Sequence

import numpy as np

from compiler_opt.build.built import Built
from compiler_opt.corpus.relink import Link
from compiler_opt.problems.inlining.calls import Call, Namer, Reach
from compiler_opt.problems.inlining.trials import Move, Rule, pack
from compiler_opt.recipe.policy import Policy
from compiler_opt.recipe.trace import is_among, plain_name
from compiler_opt.recipe.tuning import Calls
from compiler_opt.search.checks.inlined_calls import InlinedCalls

# The situations in which each rule has been tried.
Tried = Mapping[Rule, Collection[int]]

_MARGINS = (-12, -8, -5, -2, 0)
_COSTS = (-1000, 0, 15, 35, 70, 150, 400)
_FOOTPRINTS = (2, 3, 6, 20, 100)
# A kind of move is taken to be like its wider kind until it has this many results.
_PRIOR_WEIGHT = 8
# What the widest kinds save on average, rounded from a search of googletest. A large
# program gets few rounds, and should not spend its first on finding this out.
_PRIOR_BYTES = {
    "inline-callee-live": 30.0,
    "inline-caller-live": 7.0,
    "keep-callee-live": 7.0,
    "keep-caller-live": 3.0,
    "keep-call-live": 3.0,
}
_OTHER_PRIOR_BYTES = 0.5
# The policy proposes: the surer it is of its own choice, the later the other is tried.
_TRUST, _SUREST = 0.5, 6


@dataclasses.dataclass
class Experience:
    """How much each kind of move has saved, which decides what to try next."""

    # The number of results, and their sum, for each kind and its wider kinds.
    results: dict[str, list[float]] = dataclasses.field(default_factory=dict)

    def add(self, kind: tuple[str, ...], saved_bytes: float) -> None:
        for depth in range(1, len(kind) + 1):
            tally = self.results.setdefault(" ".join(kind[:depth]), [0, 0])
            tally[0] += 1
            tally[1] += max(saved_bytes, 0)  # A loss is not kept, so it costs nothing.

    def expected(self, kind: tuple[str, ...]) -> float:
        mean = _PRIOR_BYTES.get(kind[0], _OTHER_PRIOR_BYTES)
        for depth in range(1, len(kind) + 1):
            count, total = self.results.get(" ".join(kind[:depth]), (0, 0))
            mean = (total + _PRIOR_WEIGHT * mean) / (count + _PRIOR_WEIGHT)
        return mean


class Moves:
    """Every move from one build: for a callee, one of its callers, or one call."""

    def __init__(
        self, build: Built, policy: Policy, namer: Namer, tried: Tried
    ) -> None:
        self._sizes, self._tried = build.function_bytes, tried
        calls = namer.all_calls(build.recorded.values())
        self.reach = Reach(build, calls)
        self._leanings, self._costs = {}, {}
        self._doubts: dict[Rule, float] = {}
        for module, outcome in build.recorded.items():
            if trace := outcome.trace:
                inliner = policy.inliner(in_link=isinstance(outcome.unit, Link))
                logits = np.zeros((len(trace), 2))
                if inliner:
                    logits = inliner.logits_of(trace.names, trace.features)
                self._leanings[module] = (logits[:, 1] - logits[:, 0]).tolist()
                self._costs[module] = trace.features[
                    :, trace.names.index("cost_estimate")
                ].tolist()
        left = build.recipe.left
        open_calls = [
            call
            for call in filter(self.reach.matters, calls)
            if not (is_among(call.callee, left) or is_among(call.caller, left))
        ]
        if hot := build.recipe.hot:
            hot_code = InlinedCalls.recorded_in(build).inlined_into(hot)
            open_calls = [
                call
                for call in open_calls
                if not (call.inlined and is_among(call.caller, hot_code))
            ]
        by_callee = _grouped(open_calls, "callee")
        moves = (self._move(*found) for sites in by_callee for found in _ways(sites))
        self.untried = [m for m in moves if m.situation not in tried.get(m.rule, ())]

    def _move(self, calls: Calls, inlines: bool, sites: Sequence[Call]) -> Move:
        footprint, site = self.reach.of(sites).bit_count(), sites[len(sites) // 2]
        leaning = self._leanings[site.module][site.row] * (1 if inlines else -1)
        scope = "call" if calls.ordinal else "caller" if calls.caller else "callee"
        is_live = plain_name(calls.callee) in self._sizes
        cost = self._costs[site.module][site.row]
        action = "inline" if inlines else "keep"
        kind = (
            f"{action}-{scope}-{'live' if is_live else 'gone'}",
            "again" if (calls, inlines) in self._tried else "new",
            f"c{bisect.bisect(_COSTS, cost)}",
            f"f{bisect.bisect(_FOOTPRINTS, footprint)}",
            f"m{bisect.bisect(_MARGINS, leaning)}",
        )
        self._doubts[calls, inlines] = np.clip(leaning, -_SUREST, 0)
        sizes = [self._sizes.get(plain_name(name)) for name in site[:2]]
        situation = zlib.crc32(repr((len(sites), footprint, cost, sizes)).encode())
        return Move(calls, inlines, sites, kind, footprint, situation)

    def plan(
        self,
        count: int,
        experience: Experience,
        first: Collection[Rule],
        rng: np.random.Generator,
    ) -> list[list[Move]]:
        """Up to `count` trials, each of moves that touch different functions."""
        expected = {
            kind: experience.expected(kind) for kind in {m.kind for m in self.untried}
        }
        priority = [
            math.inf
            if move.rule in first
            else math.log(expected[move.kind] / move.footprint**0.75)
            + _TRUST * self._doubts[move.rule]
            for move in self.untried
        ]
        order = np.argsort(
            -(priority + 0.5 * rng.gumbel(size=len(priority))), kind="stable"
        )
        return pack(map(self.untried.__getitem__, order.tolist()), self.reach, count)


def _grouped(calls: Sequence[Call], field: str) -> list[list[Call]]:
    groups = collections.defaultdict(list)
    for call in calls:
        groups[getattr(call, field)].append(call)
    return list(groups.values())


def _ways(sites: list[Call]) -> Iterator[tuple[Calls, bool, list[Call]]]:
    """The distinct ways to reverse some of one callee's decisions."""
    callee = sites[0].callee
    for inlines in (True, False):
        reversed_sites = [site for site in sites if site.inlined != inlines]
        if reversed_sites:
            yield Calls(callee), inlines, reversed_sites
        by_caller = _grouped(reversed_sites, "caller")
        for in_caller in by_caller:
            caller = in_caller[0].caller
            if len(by_caller) > 1:
                yield Calls(callee, caller), inlines, in_caller
            by_ordinal = _grouped(in_caller, "ordinal") if len(in_caller) > 1 else []
            for same in by_ordinal if len(by_ordinal) > 1 else ():
                yield Calls(callee, caller, same[0].ordinal), inlines, same
