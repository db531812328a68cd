"""The lever that hands a file back to GCC, where GCC's code is the smaller."""

import numpy as np

from compiler_opt.build.built import Built
from compiler_opt.search.porting import Port
from compiler_opt.search.state import SearchState

_FILES_A_ROUND = 8


class CompilersLever:
    name = "compilers"

    def __init__(self, state: SearchState, port: Port) -> None:
        self._state, self._port = state, port

    def _untried(self) -> list[str]:
        """By what clang saved, least first. An LTO link is too dear to try all."""
        savings, recipe = self._port.savings, self._state.best.recipe
        names = recipe.ported.difference(self._state.search.tried_files)
        likely = (n for n in names if savings.get(n, 0) < 0 or not recipe.adds_lto)
        return sorted(likely, key=lambda name: (savings.get(name, 0), name))

    @property
    def is_exhausted(self) -> bool:
        return not self._untried()

    def run_round(self, rng: np.random.Generator) -> str | None:
        state, base = self._state, self._state.best
        count = state.budget.batch_of(_FILES_A_ROUND, len(base.links), 2)
        if not (names := self._untried()[:count]):
            return None
        builds = state.candidates.build_all(
            [base.recipe.unporting([n]) for n in names], base
        )
        winners = {
            name: built
            for name, built in zip(names, builds, strict=True)
            if isinstance(built, Built) and built.size.flash < base.size.flash
        }
        offers = list(winners.values())
        if len(winners) > 1:
            offers += filter(
                None, [state.candidates.build(base.recipe.unporting(winners), base)]
            )
        if offers:
            state.offer_late(min(offers, key=lambda built: built.size.flash), self.name)
        # The rest have less to give than those that gave nothing.
        state.search.tried_files += names if winners else self._untried()
        return f"{len(names):6} files"
