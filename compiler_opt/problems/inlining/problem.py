"""Whether to inline a call: in a compile, and in an LTO link."""

from collections.abc import Sequence

from compiler_opt.build.compiler import Compiler
from compiler_opt.problems.problem import Problem
from compiler_opt.recipe.policy import INLINING, LINK_INLINING

# The plugin's feature that holds the choice of LLVM's heuristic.
HEURISTIC_FEATURE = "heuristic_inlines"


class Inlining(Problem):
    """It sees only LLVM's features, so the channel and an LLVM build can run it."""

    name = INLINING
    # The most that one move counts for, either way.
    limit_bytes = 300
    moves_whole_callees = False

    @property
    def num_outputs(self) -> int:
        return 2

    def features(self, compiler: Compiler) -> Sequence[str]:
        return compiler.capabilities.features


class LinkInlining(Inlining):
    """A link knows every call of a function, and the gain is in making one vanish."""

    name = LINK_INLINING
    limit_bytes = 2000
    moves_whole_callees = True

    def features(self, compiler: Compiler) -> Sequence[str]:
        return compiler.features
