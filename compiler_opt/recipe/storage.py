"""`policy.json`, the portable policy file (docs/formats.md)."""

import dataclasses
import functools
import json
import math
from pathlib import Path
from typing import Any, Literal

import numpy as np

from compiler_opt.base.documents import read_json, typed
from compiler_opt.base.errors import UserError
from compiler_opt.base.files import digest, write_atomically
from compiler_opt.recipe.catalogue import action_of
from compiler_opt.recipe.normalizer import VALUE_LIMIT, FeatureScale, Normalizer
from compiler_opt.recipe.policy import (
    EVICTION,
    LINK_INLINING,
    NO_NETWORKS,
    PRIORITY,
    STEPS,
    Layer,
    Policy,
    Standardizer,
)
from compiler_opt.stored.formats import POLICY_FORMAT

POLICY_FILE = "policy.json"
POLICY_DIRS = GREEDY_POLICY_DIR, COLLECT_POLICY_DIR = (
    "saved_policy",
    "saved_collect_policy",
)
ARCHIVE_ENDINGS = (".tar.gz", ".tgz")
BUILTIN = "builtin"
_OUTPUTS = {LINK_INLINING: 2, STEPS: 1, EVICTION: 1, PRIORITY: 1}
_FIX = "Restore it from a copy, or train the policy again."


def _compact(document: Any) -> str:
    return json.dumps(document, separators=(",", ":"), sort_keys=True)


def _hash_of(document: dict[str, Any]) -> str:
    return digest(_compact({k: value for k, value in document.items() if k != "hash"}))


def _network_document(policy: Policy) -> dict[str, Any]:
    scaler = policy.standardizer
    return {
        "features": [vars(feature) for feature in policy.normalizer.features],
        "with_sqrt": policy.normalizer.with_sqrt,
        "with_z_score": policy.normalizer.with_z_score,
        "standardizer": scaler
        and {
            "scale": scaler.scale.tolist(),
            "shift": scaler.shift.tolist(),
            "limit": scaler.limit,
        },
        "layers": [
            {
                "weights": layer.weights.tolist(),
                "bias": layer.bias.tolist(),
                "activation": layer.activation,
            }
            for layer in policy.layers
        ],
    }


@functools.lru_cache(maxsize=8)
def to_document(policy: Policy) -> dict[str, Any]:
    document = {**POLICY_FORMAT.header, **_network_document(policy)}
    if policy.link_only:
        document["link_only"] = True
    if policy.others:
        document["networks"] = {
            problem: {
                **_network_document(network),
                "choices": list(network.choices),
                "architectures": list(network.architectures),
                **({"in_compiles": True} if network.in_compiles else {}),
            }
            for problem, network in policy.others.items()
        }
    return {**document, "hash": _hash_of(document)}


def policy_hash(policy: Policy) -> str:
    return to_document(policy)["hash"]


def to_text(policy: Policy) -> str:
    return _compact(to_document(policy)) + "\n"


@dataclasses.dataclass(frozen=True)
class _Layer:
    weights: list[list[float]]
    bias: list[float]
    activation: Literal["linear", "relu", "tanh"]


@dataclasses.dataclass(frozen=True)
class _Standardizer:
    scale: list[float]
    shift: list[float]
    limit: float


@dataclasses.dataclass(frozen=True)
class _Network:
    features: tuple[FeatureScale, ...]
    with_sqrt: bool
    with_z_score: bool
    standardizer: _Standardizer | None
    layers: list[_Layer]
    choices: tuple[str, ...] = ()
    architectures: tuple[str, ...] = ()
    in_compiles: bool = False


@dataclasses.dataclass(frozen=True, kw_only=True)
class _Document(_Network):
    hash: str
    link_only: bool = False
    networks: dict[str, _Network] = dataclasses.field(default_factory=dict)


def from_document(document: Any, source: Path) -> Policy:
    POLICY_FORMAT.check(document, source)
    fields = typed(document, _Document, source, _FIX)
    try:
        policy = _build(fields)
        # A tool may have spelt its numbers another way, or added a field.
        spellings = (
            document,
            {**to_document(policy), "version": int(document["version"])},
        )
        _require(fields.hash in map(_hash_of, spellings), "its hash is wrong")
    except ValueError as error:
        raise UserError(f"The policy {source} is damaged: {error}. {_FIX}") from None
    return policy


def _require(condition: object, problem: str) -> None:
    if not condition:
        raise ValueError(problem)


def _floats(values: Any, *shape: int) -> np.ndarray:
    with np.errstate(over="ignore"):
        array = np.array(values, dtype=np.float32)
    _require(array.shape == shape, "its layers do not fit together")
    _require(np.isfinite(array).all(), "a weight is not finite")
    return array


def _check_quantiles(feature: FeatureScale) -> None:
    thresholds, ranks = feature.thresholds, feature.ranks
    _require(
        len(thresholds) == len(ranks) > 0
        and all(abs(n) <= VALUE_LIMIT for n in thresholds + ranks)
        and (np.diff([-VALUE_LIMIT, *thresholds]) > 0).all()
        and (np.diff([0, *ranks]) > 0).all()
        and math.isfinite(feature.mean + feature.inverse_std),
        f"the quantiles of {feature.name} are invalid",
    )


def _build(fields: _Document) -> Policy:
    others = {}
    for problem, network in fields.networks.items():
        _require(problem in _OUTPUTS, f"there is no problem '{problem}'")
        for step in network.choices:
            action_of(step)
        others[problem] = _network(network, _OUTPUTS[problem] + len(network.choices))
    own = _network(fields, 2) if fields.layers or not others else NO_NETWORKS
    return dataclasses.replace(own, link_only=fields.link_only, others=others)


def _network(fields: _Network, num_outputs: int) -> Policy:
    for feature in fields.features:
        _check_quantiles(feature)
    normalizer = Normalizer(fields.features, fields.with_sqrt, fields.with_z_score)
    width, standardizer = normalizer.width, None
    if scaler := fields.standardizer:
        scale, shift = _floats(scaler.scale, width), _floats(scaler.shift, width)
        standardizer = Standardizer(scale, shift, scaler.limit)
    layers = []
    for layer in fields.layers:
        outputs = len(layer.bias)
        weights = _floats(layer.weights, width, outputs)
        layers.append(Layer(weights, _floats(layer.bias, outputs), layer.activation))
        width = outputs
    _require(
        layers and width == num_outputs, f"it does not end in {num_outputs} logits"
    )
    return Policy(
        normalizer,
        tuple(layers),
        standardizer,
        choices=fields.choices,
        architectures=fields.architectures,
        in_compiles=fields.in_compiles,
    )


def save_policy(policy: Policy, folder: Path) -> None:
    write_atomically(folder / POLICY_FILE, to_text(policy))


def _is_saved_model(location: str | Path) -> UserError:
    return UserError(
        f"'{location}' is not a policy of ours. If it is a SavedModel, `evaluate` "
        "measures it, and train_eval.warmstart_policy_dir distils it into one."
    )


def find_policy(location: str | Path) -> Path:
    """Takes a saved policy's folder, a run's folder, the file itself, or 'builtin'."""
    if not location:
        raise UserError("The policy's path is empty. Name a folder, or 'builtin'.")
    home = Path(__file__).parent if location == BUILTIN else Path()
    path = home / Path(location).expanduser()
    if path.name.endswith(ARCHIVE_ENDINGS) and path.is_file():
        raise _is_saved_model(location)
    for file in (path, path / POLICY_FILE, path / GREEDY_POLICY_DIR / POLICY_FILE):
        if file.is_file():
            return file
    if (path / "saved_model.pb").exists():
        raise _is_saved_model(location)
    problem = f"has no {POLICY_FILE}" if path.exists() else "does not exist"
    raise UserError(
        f"The policy '{location}' {problem}. Name a saved_policy folder or a run "
        "folder that compiler_opt wrote, or 'builtin'."
    )


def read_policy(file: Path) -> Policy:
    return from_document(read_json(file, _FIX), file)


def written_hash(file: Path) -> str:
    """The hash that a policy had when it was saved, which covers its version."""
    return read_json(file, _FIX)["hash"]


def load_policy(location: str | Path) -> Policy:
    """The networks alone, whatever is beside it."""
    return read_policy(find_policy(location))
