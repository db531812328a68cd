"""Checks that a result needs no more RAM or stack than the user allows."""

import dataclasses
import itertools
from collections.abc import Callable, Iterator
from typing import NamedTuple

from compiler_opt.base.console import warn
from compiler_opt.base.errors import UserError
from compiler_opt.binary.code.routine import Reason
from compiler_opt.binary.elf import ElfFile, is_elf
from compiler_opt.binary.stack import Chain, StackUse
from compiler_opt.binary.stack_hints import StackHints
from compiler_opt.build.built import Built
from compiler_opt.build.cache import Blob
from compiler_opt.build.image_check import Harm
from compiler_opt.toolchain.process import ToolError

# A program under an operating system has megabytes.
STACK_GROWTH, HOSTED_STACK_GROWTH = 64, 1024
# Code for size calls more of its libraries, and each such call has a slot in RAM.
_RAM_FOR_IMPORTS = 4096
_MOST_CHAINS = 12


@dataclasses.dataclass(frozen=True)
class Growth:
    """The bytes that the user allows. None takes the default."""

    stack: int | None = None
    ram: int | None = None
    hints: StackHints = dataclasses.field(default_factory=StackHints)


class RamCheck:
    def __init__(self, baseline: Built, growth: int | None) -> None:
        self._growth = growth
        self._most = {
            n: link.memory.ram + (growth or 0) for n, link in baseline.links.items()
        }

    def accept(self, earlier: Built) -> None:
        """A result that the user already has stands, unless a flag sets a limit."""
        for name, link in earlier.links.items() if self._growth is None else ():
            self._most[name] = max(self._most[name], link.memory.ram)

    def harms(self, built: Built) -> Iterator[Harm]:
        for name, link in built.links.items():
            excess = link.memory.ram - self._most[name]
            if (
                self._growth is None
                and "for-size" in built.recipe.flags
                and _loads_libraries(link.file)
            ):
                excess -= _RAM_FOR_IMPORTS
            if excess > 0:
                yield Harm(f"{name} is {excess:,} bytes over --max_ram_growth")


def _loads_libraries(program: Blob) -> bool:
    data = program.path.read_bytes()
    return is_elf(data) and bool(ElfFile(data).dynamic_symbols)


class _Ceiling(NamedTuple):
    functions: list[str]
    before: int
    most: int
    # An exact figure must stay exact, or growth could hide behind a doubt.
    is_exact: bool


class StackCheck:
    """Limits the deepest chain of calls from each entry point."""

    def __init__(
        self, baseline: Built, growth: int | None, use: Callable[[Blob], StackUse]
    ) -> None:
        self._growth, self._use = growth, use
        self._ceilings: dict[str, dict[str, _Ceiling]] = {}
        self._own: dict[str, StackUse] = {}
        for name, link in baseline.links.items():
            if own := self._first_use(name, link.file):
                self._ceilings[name] = dict(self._ceilings_of(own))
                self._own[name] = own

    def _first_use(self, name: str, file: Blob) -> StackUse | None:
        try:
            return self._use(file)
        except ToolError as error:
            problem = f"the code of {name} cannot be read, since {error}"
        if self._growth is not None:
            raise UserError(f"--max_stack_growth cannot be kept to: {problem}.")
        warn(f"{problem}. So the stack is limited only function by function.")
        return None

    def _ceilings_of(self, use: StackUse) -> Iterator[tuple[str, _Ceiling]]:
        default = HOSTED_STACK_GROWTH if use.graph.is_hosted else STACK_GROWTH
        allowed = default if self._growth is None else self._growth
        for entry, functions in use.entry_points(with_tables=True).items():
            if chain := use.chain_from(functions):
                most = chain.bytes + allowed
                yield entry, _Ceiling(functions, chain.bytes, most, not chain.doubts)

    def accept(self, earlier: Built) -> None:
        """A result that the user already has stands, unless a flag sets a limit."""
        for name, ceilings in self._ceilings.items() if self._growth is None else ():
            use = self._use(earlier.links[name].file)
            for entry, ceiling in ceilings.items():
                if chain := use.chain_from(ceiling.functions):
                    most = max(ceiling.most, chain.bytes)
                    ceilings[entry] = ceiling._replace(
                        most=most, is_exact=ceiling.is_exact and not chain.doubts
                    )

    def harms(self, built: Built, good: Built) -> Iterator[Harm]:
        """`good` is a build within the limits, which shows what has grown since."""
        for name, ceilings in self._ceilings.items():
            use = self._use(built.links[name].file)
            for entry, ceiling in ceilings.items():
                chain = use.chain_from(ceiling.functions)
                if chain and _is_too_deep(chain, ceiling, self._own[name]):
                    yield Harm(
                        f"{entry} needs {chain.bytes - ceiling.before:,} bytes more "
                        "stack, which is over --max_stack_growth",
                        deepened=_to_restore(
                            ceiling, use, self._use(good.links[name].file)
                        ),
                    )
                elif chain and chain.doubts and ceiling.is_exact:
                    yield Harm(
                        f"the stack from {entry} can no longer be measured, because of "
                        f"{chain.reasons()}",
                        [name for each in chain.doubted.values() for name in each],
                    )


def _is_too_deep(chain: Chain, ceiling: _Ceiling, own: StackUse) -> bool:
    """Among recursive functions, the first figure may have missed this very chain."""
    if (
        chain.bytes <= ceiling.most
        or ceiling.is_exact
        or Reason.RECURSION not in chain.doubted
    ):
        return chain.bytes > ceiling.most
    calls = itertools.zip_longest(chain.functions, chain.functions[1:])
    growth = sum(chain.frames) - sum(own.depth_at(*call) for call in calls)
    return growth > ceiling.most - ceiling.before


def _to_restore(ceiling: _Ceiling, use: StackUse, good: StackUse) -> set[str]:
    """The fewest functions that bring every chain within its limit, as they were.

    Each turn takes those that have grown most on the deepest chain that is left.
    """
    restored: dict[str, int] = {}
    for _ in range(_MOST_CHAINS):
        chain = use.chain_from(ceiling.functions)
        if not chain or (excess := chain.bytes - ceiling.most) <= 0:
            break
        calls = itertools.zip_longest(chain.functions, chain.functions[1:])
        growth = {
            caller: depth - good.depth_at(caller, callee)
            for (caller, callee), depth in zip(calls, chain.frames, strict=True)
            if caller not in restored
        }
        known = len(restored)
        for name in sorted(growth, key=lambda name: -growth[name]):
            if growth[name] > 0 and excess > 0:
                restored[name] = growth[name]
                excess -= growth[name]
        if len(restored) == known:
            break
        use = StackUse(use.graph, restored)
    return set(restored)
