"""Rejects or mends a result that harms the image, the stack, RAM or hot code."""

import dataclasses
import functools
import re
from collections.abc import Callable, Collection, Iterator
from typing import NamedTuple

from compiler_opt.base.console import note, warn
from compiler_opt.base.errors import UserError, some_of
from compiler_opt.binary.call_graph import CallGraph
from compiler_opt.binary.stack import StackUse
from compiler_opt.build.built import Built
from compiler_opt.build.cache import Blob
from compiler_opt.build.image_check import Harm, ImageCheck
from compiler_opt.recipe.recipe import Recipe
from compiler_opt.search.checks.hot_code import with_callees
from compiler_opt.toolchain.clang import Clang
from compiler_opt.toolchain.process import ToolError

# A program under an operating system has megabytes.
STACK_GROWTH, HOSTED_STACK_GROWTH = 64, 1024
_MENDS = 3


@dataclasses.dataclass(frozen=True)
class Growth:
    """The bytes that the user allows. None takes the default."""

    stack: int | None = None
    ram: int | None = None


class _Ceiling(NamedTuple):
    functions: list[str]
    before: int
    most: int


class Guard:
    def __init__(
        self, baseline: Built, clang: Clang, growth: Growth, hot: Collection[str] = ()
    ) -> None:
        """Every build must have kept its programs."""
        self._hot, self._growth, self._said = hot, growth, set[str]()
        self._use = functools.lru_cache(2 * len(baseline.links))(
            lambda file: StackUse(CallGraph(file.path, clang))
        )
        self._image = ImageCheck(baseline, lambda file: self._use(file).graph)
        self._ram = {n: e.ram + (growth.ram or 0) for n, e in baseline.links.items()}
        self._ceilings: dict[str, dict[str, _Ceiling]] = {}
        self._frames, self._hot_code = {}, {}
        for name, outcome in baseline.links.items():
            if use := self._first_use(name, outcome.file):
                self._ceilings[name] = dict(self._ceilings_of(use))
                self._frames[name] = use.graph.frames
                self._hot_code[name] = use.graph.instructions_of(hot)
        if not baseline.links and growth != Growth():
            raise UserError(
                "Stack and RAM are measured on links. This corpus has none."
            )

    def _first_use(self, name: str, file: Blob) -> StackUse | None:
        try:
            return self._use(file)
        except ToolError as error:
            problem = f"the code of {name} cannot be read, since {error}"
        if self._hot or self._growth.stack is not None:
            raise UserError(f"Neither stack nor hot code can be guarded: {problem}.")
        warn(f"{problem}. So only single frames are limited, and not whole chains.")
        return None

    def _ceilings_of(self, use: StackUse) -> Iterator[tuple[str, _Ceiling]]:
        default = HOSTED_STACK_GROWTH if use.graph.is_hosted else STACK_GROWTH
        allowed = default if self._growth.stack is None else self._growth.stack
        for entry, functions in use.entry_points().items():
            if chain := use.chain_from(functions):
                yield entry, _Ceiling(functions, chain.bytes, chain.bytes + allowed)

    def accept(self, earlier: Built) -> None:
        """A result that the user already has stands, unless a flag sets a limit."""
        for name, outcome in earlier.links.items():
            if self._growth.ram is None:
                self._ram[name] = max(self._ram[name], outcome.ram)
            ceilings = (
                self._ceilings.get(name, {}) if self._growth.stack is None else {}
            )
            for entry, ceiling in ceilings.items():
                if chain := self._use(outcome.file).chain_from(ceiling.functions):
                    ceilings[entry] = ceiling._replace(
                        most=max(ceiling.most, chain.bytes)
                    )

    def admits_ram(self, built: Built) -> bool:
        return not any(self._ram_objections(built))

    def harm_of_flag(self, built: Built) -> str | None:
        """Leaving functions can mend the stack, but not what else a flag does."""
        return next((harm.reason for harm in self._lasting_objections(built)), None)

    def _lasting_objections(self, built: Built) -> Iterator[Harm]:
        yield from self._image.harms(built)
        yield from self._ram_objections(built)
        yield from self._hot_objections(built)

    def mended(
        self, built: Built, build: Callable[[Recipe, Built], Built | None]
    ) -> Built | None:
        """The build, or the same with a few more functions left to LLVM."""
        for attempt in range(_MENDS + 1):
            objections = [
                *self._lasting_objections(built),
                *self._stack_objections(built),
            ]
            if not objections:
                return built
            culprits = {name for each in objections for name in each.culprits}
            # What is inlined into a function changes it too.
            culprits |= with_callees(culprits & built.recipe.left, built)
            is_hopeless = not all(each.culprits for each in objections)
            if is_hopeless or attempt == _MENDS or culprits <= built.recipe.left:
                break
            if not (again := build(built.recipe.leaving(culprits), built)):
                break
            built = again
        # The same reason with other figures is said once.
        if (kind := re.sub(r"[\d,]+", "", objections[0].reason)) not in self._said:
            note(f"A smaller result is rejected: {objections[0].reason}.")
            self._said.add(kind)
        return None

    def _ram_objections(self, built: Built) -> Iterator[Harm]:
        for name, outcome in built.links.items():
            if (excess := outcome.ram - self._ram[name]) > 0:
                yield Harm(f"{name} is {excess:,} bytes over --max_ram_growth")

    def _hot_objections(self, built: Built) -> Iterator[Harm]:
        for name, before in self._hot_code.items() if self._hot else ():
            now = self._use(built.links[name].file).graph.instructions_of(before)
            if changed := sorted(f for f in before if now[f] != before[f]):
                yield Harm(f"it changes {some_of(changed)}, against --leave", changed)

    def _stack_objections(self, built: Built) -> Iterator[Harm]:
        for name, ceilings in self._ceilings.items():
            use = self._use(built.links[name].file)
            for entry, ceiling in ceilings.items():
                chain = use.chain_from(ceiling.functions)
                if chain and (excess := chain.bytes - ceiling.most) > 0:
                    yield Harm(
                        f"{entry} needs {chain.bytes - ceiling.before:,} bytes more, "
                        "which is over --max_stack_growth",
                        self._most_grown(name, use, chain.functions, excess),
                    )

    def _most_grown(
        self, program: str, use: StackUse, chain: Collection[str], excess: int
    ) -> list[str]:
        before, now = self._frames[program], use.graph.frames
        growth = {name: now[name] - before.get(name, 0) for name in chain}
        culprits = []
        for name in sorted(growth, key=lambda name: -growth[name]):
            if growth[name] > 0 and excess > 0:
                culprits.append(name)
                excess -= growth[name]
        # The rest is in calls that were last, or in what was outlined.
        return culprits if excess <= 0 and set(culprits) <= before.keys() else [*chain]
