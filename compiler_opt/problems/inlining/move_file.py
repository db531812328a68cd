"""Reads a search's `moves.jsonl` (docs/formats.md), to learn from."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from compiler_opt.base.documents import parse_json, typed
from compiler_opt.base.errors import UserError, some_of
from compiler_opt.base.files import read_limited
from compiler_opt.problems.problem import Tried
from compiler_opt.recipe.normalizer import VALUE_LIMIT
from compiler_opt.recipe.trace import Trace
from compiler_opt.recipe.tuning import parse_rule
from compiler_opt.stored.formats import MOVES_FORMAT

MOVES_FILE = "moves.jsonl"
# With more calls than this, a callee is taken to stay whatever is inlined.
FEW_CALLS = 8
_FIX = "Name a folder that `shrink` or `tune` wrote, or search again."


@dataclasses.dataclass(frozen=True)
class _Move:
    rule: str
    features: list[list[int]]


@dataclasses.dataclass(frozen=True)
class _Line:
    # A search's first line has only the names.
    features: tuple[str, ...] = ()
    saved_bytes: float | None = None
    moves: tuple[_Move, ...] = ()


def read_moves(folder: Path, wanted: Sequence[str]) -> Tried:
    """The calls of each move that a policy could make too. They share its bytes."""
    if not (path := folder / MOVES_FILE).is_file():
        raise UserError(f"{folder} has no {MOVES_FILE}. {_FIX}")
    # A search that was killed may have left half a line at the end.
    texts = read_limited(path, limit_mb=512).split(b"\n")[:-1]
    documents = [parse_json(text, path, _FIX) for text in texts]
    MOVES_FORMAT.check(documents[0] if documents else None, path)
    names, rows, actions, rewards = tuple[str, ...](), list[list[int]](), [], []
    try:
        for line in typed(documents, list[_Line], path, _FIX):
            names = line.features or names
            if len(line.moves) != 1 or line.saved_bytes is None:
                continue
            calls, inlines = parse_rule(line.moves[0].rule)
            sites = [dict(zip(names, s, strict=False)) for s in line.moves[0].features]
            if fateful := list(filter(_decides_fate, sites)):
                # A policy treats a callee's calls alike, and so would not stop at one.
                if calls.caller:
                    continue
                # Once it has decided the first, it sees the others in another state.
                sites = sites[: max(sites.index(fateful[0]), 1)]
            for values in (site for site in sites if site.keys() >= set(wanted)):
                rows.append(
                    [min(max(values[n], -VALUE_LIMIT), VALUE_LIMIT) for n in wanted]
                )
                actions.append(int(inlines))
                rewards.append(line.saved_bytes / len(sites))
    except ValueError as error:
        raise UserError(f"{path} is damaged: {error}. {_FIX}") from None
    if not rows:
        lacking = [name for name in wanted if name not in names]
        why = f"lacks the features {some_of(lacking)}" if lacking else "has no moves"
        raise UserError(f"{path} {why}. {_FIX}")
    trace = Trace(tuple(wanted), np.array(rows, np.int64), np.array(actions))
    return Tried(trace, np.array(rewards))


def _decides_fate(values: dict[str, int]) -> bool:
    """Whether the callee vanishes if this call and its few others are inlined."""
    return bool(
        values.get("callee_dies", values.get("callee_can_vanish"))
        and not values.get("callee_kept_calls")
        and 1 < values.get("callee_call_sites", 0) <= FEW_CALLS
    )
