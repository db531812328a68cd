"""How the inliner's features become a network's inputs."""

import dataclasses
from collections.abc import Sequence

import gin
import numpy as np

from compiler_opt._console import warn
from compiler_opt._errors import UserError, check_choice, some_of
from compiler_opt._files import digest
from compiler_opt._gin import locate
from compiler_opt.policy._normalizer import Normalizer
from compiler_opt.policy._vocabulary import Vocabulary, fit_vocabulary, read_vocabulary

__all__: list[str] = []


@dataclasses.dataclass(frozen=True)
class _Preprocessing:
    # None fits one to the corpus.
    vocabulary: Vocabulary | None
    with_sqrt: bool
    with_z_score: bool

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
        )

    def normalizer(self, names: Sequence[str], features: np.ndarray) -> Normalizer:
        """For a compiler that offers `names`, given a sample of their values."""
        if self.vocabulary is None:
            vocabulary = fit_vocabulary(dict(zip(names, features.T, strict=True)))
        else:
            vocabulary = {n: q for n, q in self.vocabulary.items() if n in names}
            if not vocabulary:
                raise UserError(
                    "The vocabulary has none of this clang's features. Set "
                    "quantile_file_dir to None to fit one to the corpus."
                )
            if missing := [name for name in names if name not in vocabulary]:
                warn(f"the vocabulary lacks {some_of(missing)}; they are not used.")
        return Normalizer.from_vocabulary(vocabulary, self.with_sqrt, self.with_z_score)


@gin.configurable
def get_observation_processing_layer_creator(
    quantile_file_dir: str | None = None,
    with_sqrt: bool = True,
    with_z_score_normalization: bool = True,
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
    return _Preprocessing(vocabulary, bool(with_sqrt), bool(with_z_score_normalization))
