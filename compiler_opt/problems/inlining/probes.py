"""Probes: trials of single decisions within one module or link, to learn from.

Both steps run on the worker that compiled the module, so that a trainer with many
workers receives only the results.
"""

import collections
import dataclasses
import math
import pickle
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from compiler_opt.binary.sizes import ObjectSize
from compiler_opt.build.jobs import Job, JobResult
from compiler_opt.build.outputs import fold_shares
from compiler_opt.corpus.corpus import Module
from compiler_opt.corpus.relink import Link
from compiler_opt.problems.inlining.calls import Call, Namer, Reach
from compiler_opt.problems.inlining.move_file import FEW_CALLS
from compiler_opt.problems.inlining.trials import Move, pack, results_of
from compiler_opt.recipe.recipe import Recipe
from compiler_opt.recipe.trace import Trace, plain_name
from compiler_opt.recipe.tuning import Calls

# A decision is e times less likely to be tried for each 2 by which its logits
# differ. The limit keeps the policy's firmest beliefs open to test.
_MARGIN_SCALE, _MARGIN_LIMIT = 2, 8
_VISITED_KEPT = 2000


@dataclasses.dataclass(frozen=True)
class _Compiled:
    """The `Decided` of one module."""

    recorded: Mapping[str, JobResult]
    function_bytes: Mapping[str, float]
    shared_keys: Mapping[str, int | None]

    @classmethod
    def of(cls, episode: JobResult) -> "_Compiled":
        trace = episode.trace
        named = set(
            map(plain_name, trace.call_sites.functions if trace.call_sites else ())
        )
        sized = episode.size.functions
        wanted = {name for name in sized if plain_name(name) in named}
        is_link = isinstance(episode.unit, Link)
        shares = (
            fold_shares(sized, wanted)
            if is_link
            else dict.fromkeys(sorted(wanted), 1.0)
        )
        # Only the unit's name and the calls are needed, and this is sent on.
        slim = JobResult(
            Job(Module(episode.unit.name, Path(), (), 0, "")),
            ObjectSize(0, 0, {}),
            dataclasses.replace(trace, features=np.zeros(0), logits=None),
        )
        return cls(
            {episode.unit.name: slim},
            {plain_name(n): sized[n].bytes * share for n, share in shares.items()},
            {plain_name(n): sized[n].shared_key for n in shares},
        )


class Change(NamedTuple):
    """A function that a move has changed, or that the linker may now drop."""

    move: int
    function: str
    shared_key: int | None
    before: float
    after: float


@dataclasses.dataclass(frozen=True)
class Findings:
    """What a probe's moves saved."""

    # Each move's decision, with the reversed action.
    trace: Trace
    changes: list[Change]


@dataclasses.dataclass(frozen=True)
class Probe:
    """Moves to make in one compile. Calling it on that compile measures them."""

    # A `_Compiled` and a list of `Move`, pickled. The trainer only passes them on, and
    # unpacking their thousands of small objects would take much of its time.
    sealed_base: bytes
    sealed_moves: bytes
    trace: Trace

    @property
    def moves(self) -> list[Move]:
        return pickle.loads(self.sealed_moves)

    def vary(self, recipe: Recipe) -> Recipe:
        return recipe.with_rules(dict(move.rule for move in self.moves))

    def __call__(self, episode: JobResult) -> Findings:
        base, moves = pickle.loads(self.sealed_base), self.moves
        trial = _Compiled.of(episode)
        keys = {**base.shared_keys, **trial.shared_keys}
        positions = {move.calls: index for index, move in enumerate(moves)}
        changes = []
        for result in results_of(base, trial, moves, Namer(base)):
            if len(result.moves) > 1:
                continue  # About one in fifteen, whose effects ran together.
            calls = result.moves[0].calls
            callee = plain_name(calls.callee)
            for name in sorted(result.functions | ({callee} & keys.keys())):
                before, after = (c.function_bytes.get(name, 0) for c in (base, trial))
                if name not in result.functions:
                    after = before  # Any change in it is another move's.
                if before != after or (name == callee and before):
                    changes.append(
                        Change(positions[calls], name, keys[name], before, after)
                    )
        return Findings(self.trace, changes)


@dataclasses.dataclass(frozen=True)
class Probes:
    probes: list[Probe]
    # A sample of the greedy compile's decisions.
    visited: Trace


@dataclasses.dataclass(frozen=True)
class Planner:
    """Called on a module's greedy compile, it chooses the probes."""

    count: int
    seed: int
    # The most that one probe reverses, as a share of the module's decisions.
    share: float = 1.0
    # Whether a move reverses all the calls of a callee that has few.
    whole_callees: bool = False

    def __call__(self, episode: JobResult) -> Probes:
        trace, base = episode.trace, _Compiled.of(episode)
        if not trace:
            return Probes([], trace)
        rng = np.random.default_rng(self.seed)
        calls = Namer(base).calls(episode)
        reach = Reach(base, calls)
        moves = self._moves(list(filter(reach.matters, calls)), rng)
        margins = np.abs(np.diff(np.asarray(trace.logits)))[:, 0]
        margins = margins[[move.sites[0].row for move in moves]]
        # A move that touches many functions crowds out as many others.
        footprints = [reach.of(move.sites).bit_count() for move in moves]
        priority = rng.gumbel(size=len(moves)) - np.log(footprints) / 2
        priority -= np.minimum(margins, _MARGIN_LIMIT) / _MARGIN_SCALE
        ordered = map(moves.__getitem__, np.argsort(-priority, kind="stable").tolist())
        limit, probes = max(math.ceil(self.share * len(trace)), 1), []
        sealed_base = pickle.dumps(base)
        for trial in pack(ordered, reach, self.count):
            chosen = trace.at([move.sites[0].row for move in trial[:limit]])
            flipped = dataclasses.replace(chosen, actions=1 - chosen.actions)
            probes.append(Probe(sealed_base, pickle.dumps(trial[:limit]), flipped))
        return Probes(probes, trace.at(rng.permutation(len(trace))[:_VISITED_KEPT]))

    def _moves(self, calls: Sequence[Call], rng: np.random.Generator) -> list[Move]:
        """A move's first site stands for it."""
        alike = collections.defaultdict(list)
        for call in calls if self.whole_callees else ():
            alike[call.callee, call.inlined].append(call)
        moves = [
            Move(
                Calls(callee),
                not inlined,
                [sites[i] for i in rng.permutation(len(sites))],
            )
            for (callee, inlined), sites in alike.items()
            if len(sites) <= FEW_CALLS
        ]
        covered = {call for move in moves for call in move.sites}
        return moves + [
            Move(Calls(*call[:3]), not call.inlined, [call])
            for call in calls
            if call not in covered
        ]
