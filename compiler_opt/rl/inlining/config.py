"""How the inliner's features become a network's inputs."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import gin
import numpy as np

from compiler_opt.base.console import warn
from compiler_opt.base.errors import UserError, check_choice, did_you_mean, some_of
from compiler_opt.base.files import digest
from compiler_opt.base.gin_files import locate
from compiler_opt.recipe.normalizer import Normalizer
from compiler_opt.recipe.vocabulary import Vocabulary, fit_vocabulary, read_vocabulary

__all__: list[str] = []


@dataclasses.dataclass(frozen=True)
class _Preprocessing:
    # None fits one to the corpus.
    vocabulary: Vocabulary | None
    with_sqrt: bool
    with_z_score: bool
    fixed_buckets: Mapping[str, Sequence[int]]

    def __str__(self) -> str:
        source = "fitted"
        if self.vocabulary:
            parts = (
                f"{name}{q.tolist()}" for name, q in sorted(self.vocabulary.items())
            )
            source = digest(*parts)[:12]
        return (
            f"vocabulary {source}, with_sqrt={self.with_sqrt}, "
            f"with_z_score_normalization={self.with_z_score}"
        ) + (f", fixed_buckets={self.fixed_buckets}" if self.fixed_buckets else "")

    def check_features(self, names: Sequence[str]) -> None:
        for name in self.fixed_buckets:
            if name not in names:
                raise UserError(
                    f"fixed_buckets has '{name}', which is not one of this clang's "
                    f"features.{did_you_mean(name, names)}"
                )
        if not any(self.fixed_buckets.get(name, True) for name in names):
            raise UserError("fixed_buckets leaves no feature to learn from.")

    def normalizer(
        self, names: Sequence[str], features: np.ndarray, sharp_flags: bool = False
    ) -> Normalizer:
        """For a compiler that offers `names`, given a sample of their values.

        With `sharp_flags`, a feature that is 0 or 1 stays so, however rare either is.
        """
        columns = dict(zip(names, features.T, strict=True))
        names = [name for name in names if name not in self.fixed_buckets]
        if self.vocabulary is None:
            vocabulary = fit_vocabulary({name: columns[name] for name in names})
            flags = (
                n for n in names if sharp_flags and np.isin(columns[n], (0, 1)).all()
            )
            vocabulary |= dict.fromkeys(flags, np.array([1]))
        else:
            vocabulary = {n: q for n, q in self.vocabulary.items() if n in names}
            if not vocabulary:
                raise UserError(
                    "The vocabulary has none of this clang's features. Set "
                    "quantile_file_dir to None to fit one to the corpus."
                )
            if missing := [name for name in names if name not in vocabulary]:
                warn(f"the vocabulary lacks {some_of(missing)}; they are not used.")
        vocabulary |= {n: np.array(b) for n, b in self.fixed_buckets.items() if b}
        return Normalizer.from_vocabulary(vocabulary, self.with_sqrt, self.with_z_score)


@gin.configurable
def get_observation_processing_layer_creator(
    quantile_file_dir: str | None = None,
    with_sqrt: bool = True,
    with_z_score_normalization: bool = True,
    fixed_buckets: Mapping[str, Sequence[int]] | None = None,
) -> _Preprocessing:
    """Only its gin bindings are public (docs/reference.md)."""
    check_choice("with_sqrt", with_sqrt, True, False)
    check_choice("with_z_score_normalization", with_z_score_normalization, True, False)
    vocabulary = None
    if quantile_file_dir:
        folder = locate(str(quantile_file_dir))
        if folder is None:
            raise UserError(
                f"quantile_file_dir is '{quantile_file_dir}', which does not exist. "
                "Correct it, or set it to None to fit a vocabulary to the corpus."
            )
        vocabulary = read_vocabulary(folder)
    fixed = _checked_buckets(fixed_buckets or {})
    return _Preprocessing(
        vocabulary, bool(with_sqrt), bool(with_z_score_normalization), fixed
    )


def _checked_buckets(buckets: Any) -> dict[str, tuple[int, ...]]:
    if not isinstance(buckets, dict) or not all(
        isinstance(name, str)
        and isinstance(bounds, list | tuple)
        and all(type(bound) is int for bound in bounds)
        for name, bounds in buckets.items()
    ):
        raise UserError(
            "fixed_buckets must map features to whole numbers, as in "
            f"{{'node_count': (100, 300)}}, not {buckets!r}."
        )
    return {name: tuple(sorted(buckets[name])) for name in sorted(buckets)}
