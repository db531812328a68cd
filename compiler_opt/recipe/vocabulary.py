"""Vocabularies: each feature's quantiles, in one `FEATURE.buckets` file."""

import math
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from compiler_opt.base.errors import UserError
from compiler_opt.base.files import read_limited, write_atomically

Vocabulary = dict[str, np.ndarray]

_FIX = "Make one with `python -m compiler_opt.tools.generate_vocab`."


def fit_vocabulary(
    columns: Mapping[str, np.ndarray], num_buckets: int = 1000
) -> Vocabulary:
    """The `num_buckets - 1` boundaries that split each feature's values evenly."""
    shares = np.arange(1, num_buckets) / num_buckets
    return {
        name: np.quantile(values, shares, method="nearest")
        for name, values in columns.items()
    }


def write_vocabulary(folder: Path, vocabulary: Vocabulary) -> None:
    for name, quantiles in vocabulary.items():
        lines = "".join(f"{value}\n" for value in quantiles.tolist())
        write_atomically(folder / f"{name}.buckets", lines, sync=False)


def read_vocabulary(folder: Path) -> Vocabulary:
    files = sorted(folder.glob("*.buckets"))
    if not files:
        raise UserError(f"The vocabulary {folder} has no .buckets files. {_FIX}")
    return {path.stem: _read_buckets(path) for path in files}


def _read_buckets(path: Path) -> np.ndarray:
    quantiles: list[float] = []
    text = read_limited(path, limit_mb=4).decode("utf-8-sig", errors="replace")
    for number, line in enumerate(text.splitlines(), start=1):
        if not line.strip():
            continue
        try:
            value = float(line)
        except ValueError:
            value = math.nan
        if not math.isfinite(value):
            raise UserError(f"{path}:{number}: {line[:40]!r} is not a number. {_FIX}")
        if quantiles and value < quantiles[-1]:
            raise UserError(f"{path}:{number}: quantiles must ascend. {_FIX}")
        quantiles.append(value)
    if not quantiles:
        raise UserError(f"{path} is empty. {_FIX}")
    return np.array(quantiles)
