"""`policy.json`, the portable policy file (docs/formats.md)."""

import dataclasses
import functools
import json
import math
from pathlib import Path
from typing import Any

import numpy as np

from compiler_opt.base.errors import UserError
from compiler_opt.base.files import Format, digest, read_json, write_atomically
from compiler_opt.recipe.normalizer import VALUE_LIMIT, FeatureScale, Normalizer
from compiler_opt.recipe.policy import ACTIVATIONS, Layer, Policy, Standardizer
from compiler_opt.recipe.tuning import TUNING_FILE, read_tuning

POLICY_FILE = "policy.json"
POLICY_DIRS = GREEDY_POLICY_DIR, COLLECT_POLICY_DIR = (
    "saved_policy",
    "saved_collect_policy",
)
_FORMAT = Format("compiler_opt policy", 1)
_BUILTIN_DIR = Path(__file__).parent / "builtin"
_FIX = "Restore it from a copy, or train the policy again."


def _compact(document: Any) -> str:
    return json.dumps(document, separators=(",", ":"), sort_keys=True)


@functools.lru_cache(maxsize=8)
def to_document(policy: Policy) -> dict[str, Any]:
    scaler = policy.standardizer
    document = {
        **_FORMAT.header,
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
    return {**document, "hash": digest(_compact(document))}


def policy_hash(policy: Policy) -> str:
    return to_document(policy)["hash"]


def to_text(policy: Policy) -> str:
    return _compact(to_document(policy)) + "\n"


def from_document(document: Any, source: Path) -> Policy:
    _FORMAT.check(document, source)
    content = {key: value for key, value in document.items() if key != "hash"}
    try:
        policy = _build(content)
        _require(document["hash"] == digest(_compact(content)), "its hash is wrong")
    except (KeyError, TypeError, ValueError, OverflowError) as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else error
        raise UserError(f"The policy {source} is damaged: {cause}. {_FIX}") from None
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


def _feature(fields: dict[str, Any]) -> FeatureScale:
    feature = FeatureScale(**fields)
    thresholds, ranks = tuple(feature.thresholds), tuple(feature.ranks)
    _require(
        isinstance(feature.name, str)
        and len(thresholds) == len(ranks) > 0
        and all(type(n) is int and abs(n) <= VALUE_LIMIT for n in thresholds + ranks)
        and (np.diff([-VALUE_LIMIT, *thresholds]) > 0).all()
        and (np.diff([0, *ranks]) > 0).all()
        and math.isfinite(feature.mean + feature.inverse_std),
        f"the quantiles of {feature.name} are invalid",
    )
    return dataclasses.replace(feature, thresholds=thresholds, ranks=ranks)


def _build(content: dict[str, Any]) -> Policy:
    normalizer = Normalizer(
        tuple(map(_feature, content["features"])),
        bool(content["with_sqrt"]),
        bool(content["with_z_score"]),
    )
    width = normalizer.width
    standardizer = None
    if scaler := content["standardizer"]:
        standardizer = Standardizer(
            _floats(scaler["scale"], width),
            _floats(scaler["shift"], width),
            float(scaler["limit"]),
        )
    layers = []
    for layer in content["layers"]:
        _require(layer["activation"] in ACTIVATIONS, "an activation is unknown")
        outputs = len(layer["bias"])
        weights = _floats(layer["weights"], width, outputs)
        bias = _floats(layer["bias"], outputs)
        layers.append(Layer(weights, bias, layer["activation"]))
        width = outputs
    _require(layers and width == 2, "it does not end in two logits")
    return Policy(normalizer, tuple(layers), standardizer)


def save_policy(policy: Policy, folder: Path) -> None:
    write_atomically(folder / POLICY_FILE, to_text(policy))


def load_policy(location: str | Path) -> Policy:
    """Reads a saved policy's folder, a run's folder, the file itself, or 'builtin'."""
    if not location:
        raise UserError("The policy's path is empty. Name a folder, or 'builtin'.")
    path = _BUILTIN_DIR if location == "builtin" else Path(location).expanduser()
    for file in (path, path / POLICY_FILE, path / GREEDY_POLICY_DIR / POLICY_FILE):
        if file.is_file():
            policy = from_document(read_json(file, _FIX), file)
            if file != path and (tuning := file.with_name(TUNING_FILE)).exists():
                return dataclasses.replace(policy, tuning=read_tuning(tuning))
            return policy
    problem = f"has no {POLICY_FILE}" if path.exists() else "does not exist"
    raise UserError(
        f"The policy '{location}' {problem}. Name a saved_policy folder or a run "
        "folder that compiler_opt wrote, or 'builtin'."
    )
