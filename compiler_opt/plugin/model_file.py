"""Encodes a recipe for the plugin (source/Model/Model.h).

Parsing policy.json would add milliseconds to every compile. This encoding is private:
a file in it only ever travels with the plugin that reads it.
"""

import os
import struct
import zlib
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from compiler_opt.recipe.catalogue import action_of, catalogue, kind_of
from compiler_opt.recipe.policy import (
    EVICTION,
    LINK_INLINING,
    MOST_CHOSEN_STEPS,
    NO_NETWORKS,
    PRIORITY,
    STEPS,
    TOOK,
    Policy,
)
from compiler_opt.recipe.recipe import Recipe
from compiler_opt.recipe.tuning import Steps, Tuning

_PRELINK = {"all": 0, "policy": 1, "heuristic": 2, "deferred": 3}
_LISTINGS = (None, "names", "shards")
# What a full-LTO link does about its optimised module.
Reuse = Literal["save", "load"] | None
_REUSES = (None, "save", "load")


class StepsTask(NamedTuple):
    """What a search wants of the plugin, where the steps apply."""

    # To list the functions that reach them, or to return their bitcode too.
    listing: Literal["names", "shards"] | None = None
    # For a shard: to compile only these copies of its functions, with these steps.
    variants: Sequence[tuple[str, Steps]] = ()
    # To ask for each live range's priority, on a channel that is named as the plugin.
    asks_for_priority: bool = False


def _whole(*numbers: int) -> bytes:
    return struct.pack(f"={len(numbers)}Q", *numbers)


def _real(*numbers: float) -> bytes:
    return struct.pack(f"={len(numbers)}d", *numbers)


def _sequence(values: Any, dtype: type = np.float64) -> bytes:
    array: np.ndarray = np.asarray(values, dtype)
    return _whole(array.size) + array.tobytes()


def _text(text: str) -> bytes:
    data = os.fsencode(text)
    return _whole(len(data)) + data


def _words(words: Sequence[str]) -> bytes:
    return _whole(len(words)) + b"".join(map(_text, words))


def _rules(tuning: Tuning) -> bytes:
    ids, table = {"": 0}, []
    for (callee, caller, ordinal), inlines in tuning.sorted_rules():
        table += [ids.setdefault(callee, len(ids)), ids.setdefault(caller, len(ids))]
        table += [ordinal, inlines]
    names = b"".join(map(_text, list(ids)[1:]))
    return _whole(len(ids) - 1) + names + _sequence(table, np.int64)


def _network(policy: Policy | None) -> bytes:
    policy = policy or NO_NETWORKS
    normalizer, scaler = policy.normalizer, policy.standardizer
    parts = [_whole(len(normalizer.features))]
    for feature in normalizer.features:
        parts += [
            _text(feature.name),
            _sequence(feature.thresholds, np.int64),
            _sequence(feature.levels),
            _real(feature.mean, feature.inverse_std),
        ]
    parts += [
        _whole(normalizer.with_sqrt, normalizer.with_z_score),
        _sequence(scaler.scale if scaler else ()),
        _sequence(scaler.shift if scaler else ()),
        _real(scaler.limit if scaler else 0),
        _whole(len(policy.layers)),
    ]
    for layer in policy.layers:
        parts += [
            _text(layer.activation),
            _sequence(layer.weights),
            _sequence(layer.bias),
        ]
    return b"".join([*parts, _words(policy.architectures)])


def _chooser(network: Policy | None) -> bytes:
    choices = network.choices if network else ()
    parts = [
        _network(network),
        _whole(MOST_CHOSEN_STEPS, len(choices)),
    ]
    for step in choices:
        entry = catalogue().steps[kind_of(step)]
        parts += map(_text, (action_of(step), TOOK + step, entry.targets))
        parts.append(_whole(entry.llvm))
    return b"".join(parts)


def encode_model(
    recipe: Recipe,
    *,
    seed: int | None = None,
    logs: bool = False,
    task: StepsTask | None = None,
    reuse: Reuse = None,
) -> bytes:
    """With no seed, the network decides greedily."""
    used = recipe.policy if recipe.prelink == "policy" else recipe.network
    for_code, task = recipe.code_networks, task or StepsTask()
    parts = [
        _whole(logs, seed is not None, seed or 0),
        _whole(not recipe.network, _PRELINK[recipe.prelink], recipe.stack_bytes),
        _network(used),
        _network(used and used.others.get(LINK_INLINING)),
        _whole(bool(used and used.shapes_compiles)),
        _chooser(for_code.get(STEPS)),
        _network(for_code.get(EVICTION)),
        _network(for_code.get(PRIORITY)),
        _whole(task.asks_for_priority),
        _rules(recipe.tuning or Tuning()),
        _words(recipe.passes),
        _words(recipe.protections),
        _words(sorted(recipe.left)),
        _words(sorted(recipe.kept_frames)),
        _words(sorted(recipe.unshared)),
        _whole(len(recipe.hot)),
        *(
            _text(name) + _text(" ".join(sorted(cold)))
            for name, cold in sorted(recipe.hot.items())
        ),
        _whole(recipe.estimates_speed, recipe.notes_inlining),
        _whole(_REUSES.index(reuse), len(recipe.steps)),
    ]
    for (name, shape), steps in sorted(recipe.steps.items()):
        parts += [_text(name), _whole(shape), _words(list(map(action_of, steps)))]
    parts += [_whole(_LISTINGS.index(task.listing), len(task.variants))]
    for symbol, steps in task.variants:
        parts += [_text(symbol), _words(list(map(action_of, steps)))]
    body = b"".join(parts)
    return _whole(zlib.crc32(body)) + body
