"""The checks of one search, in the order in which they run."""

import functools
from collections.abc import Collection

from compiler_opt.base.errors import UserError
from compiler_opt.binary.call_graph import CallGraph
from compiler_opt.binary.stack import StackUse
from compiler_opt.build.builder import Builder
from compiler_opt.build.built import Built
from compiler_opt.build.cache import Blob
from compiler_opt.build.image_check import Harm, ImageCheck
from compiler_opt.search.checks.hot_code import HotCodeCheck
from compiler_opt.search.checks.memory import Growth, RamCheck, StackCheck
from compiler_opt.search.checks.user_tests import UserTests
from compiler_opt.search.speed.check import SpeedCheck


class Checks:
    """Every build that it is given must have kept its programs."""

    def __init__(
        self,
        builder: Builder,
        baseline: Built,
        growth: Growth,
        speed: SpeedCheck,
        hot: Collection[str] = (),
        test_command: str | None = None,
    ) -> None:
        if not baseline.links and growth != Growth():
            raise UserError(
                "Stack and RAM are measured on links. This corpus has none."
            )
        clang = builder.collector.compiler.capabilities.clang
        programs = (link.file.path.read_bytes() for link in baseline.links.values())
        hints = growth.hints.for_programs(programs, clang)

        @functools.lru_cache(4 * len(baseline.links))
        def stack_use(program: Blob) -> StackUse:
            return StackUse(CallGraph(program.path.read_bytes(), hints))

        def calls(program: Blob) -> CallGraph:
            return stack_use(program).graph

        self._tests = test_command and UserTests(test_command, builder, baseline)
        self._speed = speed
        self._image = ImageCheck(baseline, calls)
        self._ram = RamCheck(baseline, growth.ram)
        self._hot_code = HotCodeCheck(baseline, hot, clang)
        self._stack = StackCheck(baseline, growth.stack, stack_use)

    def accept(self, earlier: Built) -> None:
        """The RAM and stack of a result that the user already has are allowed."""
        self._ram.accept(earlier)
        self._stack.accept(earlier)

    def harms(self, built: Built, good: Built) -> list[Harm]:
        """`good` is a build that has none."""
        found = [
            *self._image.harms(built),
            *self._ram.harms(built),
            *self._hot_code.harms(built),
            *self._stack.harms(built, good),
        ]
        # The user's commands may be slow, so they run last, and only if all is well.
        found = found or list(self._speed.harms(built, good))
        return found or list(self._tests.harms(built) if self._tests else ())
