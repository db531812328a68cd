"""Whether a rebuild by the user's own commands has the size that a search found."""

from compiler_opt.base.console import note
from compiler_opt.build.built import Built
from compiler_opt.build.rebuild import CannotRebuild, Rebuilder
from compiler_opt.corpus.selection import Selection
from compiler_opt.recipe.recipe import Recipe
from compiler_opt.toolchain.clang import Clang
from compiler_opt.toolchain.process import OutOfTime

# Of the time that is available, the most that is kept back for the rebuild.
_LARGEST_SHARE = 0.4
# The machine's pace varies, and our flags add a little.
_MARGIN = 1.1
_NO_TIME = (
    "--max_minutes leaves no time for a rebuild from source. Run this again with more"
)


class Promise:
    def __init__(self, selection: Selection, clang: Clang, num_workers: int) -> None:
        self._rebuilder: Rebuilder | None = None
        # Why no size is promised. None once a rebuild has confirmed it.
        self.doubt: str | None = "the search did not come to its end"
        try:
            self._rebuilder = Rebuilder(selection, clang, num_workers)
        except CannotRebuild as reason:
            self.doubt = str(reason)

    def seconds_to_reserve(self, link_seconds: float, available: float) -> float:
        if not self._rebuilder:
            return 0
        seconds = _MARGIN * self._rebuilder.expected_seconds(link_seconds)
        if seconds > _LARGEST_SHARE * available:
            return 0
        return seconds

    @property
    def can_rebuild(self) -> bool:
        return bool(self._rebuilder)

    def bytes_with_gccs_lto(self, deadline: float | None) -> int | None:
        size = self._rebuilder and self._rebuilder.size_with_gccs_lto(deadline)
        return size.flash if size else None

    def confirm(self, recipe: Recipe, found: Built, deadline: float | None) -> None:
        """`recipe` is as the folder's files give it."""
        if not self._rebuilder:
            return
        note("Rebuilding from source, by your own commands...")
        try:
            size = self._rebuilder.size_with(recipe, deadline)
        except CannotRebuild as reason:
            self.doubt = str(reason)
        except OutOfTime:
            self.doubt = _NO_TIME
        else:
            self.doubt = (
                None
                if size == found.size
                else (
                    f"a rebuild by your own commands has {size.flash:,} bytes. If the "
                    "sources have changed, capture the build again"
                )
            )
