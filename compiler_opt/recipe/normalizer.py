"""Turns raw feature values into a network's inputs."""

import dataclasses
import functools
from collections.abc import Sequence

import numpy as np

from compiler_opt.base.errors import UserError, some_of
from compiler_opt.recipe.vocabulary import Vocabulary

# No threshold lies beyond this, so clipping a value to it never changes its bucket.
VALUE_LIMIT = 1 << 40
REAL_SCALE = 1 << 16


@dataclasses.dataclass(frozen=True)
class FeatureScale:
    """One feature's quantiles, with repeats merged."""

    name: str
    thresholds: tuple[int, ...]
    # ranks[i] quantiles are at or below thresholds[i].
    ranks: tuple[int, ...]
    mean: float
    inverse_std: float

    @classmethod
    def from_quantiles(cls, name: str, quantiles: np.ndarray) -> "FeatureScale":
        bounded = np.clip(quantiles, 1 - VALUE_LIMIT, VALUE_LIMIT)
        # Values are whole, so rounding a boundary up leaves each in its bucket.
        thresholds, counts = np.unique(np.ceil(bounded), return_counts=True)
        std = float(bounded.std())
        return cls(
            name,
            tuple(thresholds.astype(np.int64).tolist()),
            tuple(counts.cumsum().tolist()),
            float(bounded.mean()),
            1 / std if std > 1e-9 else 0.0,
        )

    @property
    def levels(self) -> np.ndarray:
        """levels[i] is the quantile of a value that reaches i of the thresholds."""
        return np.array([0, *self.ranks]) / self.ranks[-1]


@dataclasses.dataclass(frozen=True)
class Normalizer:
    """With x a feature's quantile: every x, every x², every √x, every z-score."""

    features: tuple[FeatureScale, ...]
    with_sqrt: bool = False
    with_z_score: bool = False

    @classmethod
    def from_vocabulary(
        cls, vocabulary: Vocabulary, with_sqrt: bool = False, with_z_score: bool = False
    ) -> "Normalizer":
        features = tuple(
            FeatureScale.from_quantiles(name, vocabulary[name])
            for name in sorted(vocabulary)
        )
        return cls(features, with_sqrt, with_z_score)

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(feature.name for feature in self.features)

    @property
    def num_blocks(self) -> int:
        return 2 + self.with_sqrt + self.with_z_score

    @property
    def width(self) -> int:
        return self.num_blocks * len(self.features)

    def columns_in(self, offered: Sequence[str]) -> np.ndarray:
        """Where each of our features is among those that a compiler offers."""
        if missing := [name for name in self.names if name not in offered]:
            raise UserError(
                f"The policy needs features that this LLVM lacks: {some_of(missing)}. "
                "Use the clang that it was trained with, or train with this one."
            )
        return np.array([offered.index(name) for name in self.names], int)

    @functools.cached_property
    def _tables(self) -> tuple[np.ndarray, ...]:
        # Each feature gets its own stretch of the number line, which starts with a
        # sentinel. One search then buckets all the features of a call site.
        origins = np.arange(len(self.features)) * 4 * VALUE_LIMIT
        keys = [
            origin + np.array([-VALUE_LIMIT, *feature.thresholds])
            for origin, feature in zip(origins, self.features, strict=True)
        ]
        return (
            origins,
            np.concatenate(keys)[1:],
            np.concatenate([feature.levels for feature in self.features]),
            np.array([feature.mean for feature in self.features]),
            np.array([feature.inverse_std for feature in self.features]),
        )

    def __call__(self, values: np.ndarray) -> np.ndarray:
        """Maps int64 [..., features], in the order of `names`, to [..., width]."""
        origins, keys, levels, means, inverse_stds = self._tables
        bounded = np.minimum(np.maximum(values, -VALUE_LIMIT), VALUE_LIMIT)
        quantiles = levels[keys.searchsorted(bounded + origins, "right")]
        blocks = [quantiles, quantiles * quantiles]
        if self.with_sqrt:
            blocks.append(np.sqrt(quantiles))
        if self.with_z_score:
            blocks.append((values - means) * inverse_stds)
        return np.concatenate(blocks, axis=-1)


def whole_numbers(values: np.ndarray) -> np.ndarray:
    """A network sees a real feature in 65,536ths, rounded down."""
    if values.dtype.kind != "f":
        return values.astype(np.int64)
    scaled = np.floor(np.nan_to_num(values.astype(float) * REAL_SCALE))
    return np.clip(scaled, -VALUE_LIMIT, VALUE_LIMIT).astype(np.int64)
