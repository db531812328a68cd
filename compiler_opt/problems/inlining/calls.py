"""The decisions of a build, under the names that rules use."""

import collections
import functools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple, Protocol

from compiler_opt.build.jobs import Episode
from compiler_opt.recipe.trace import plain_name


class Decided(Protocol):
    """Some compiles and links, with their decisions."""

    @property
    def episodes(self) -> Mapping[str, Episode]: ...

    @property
    def function_bytes(self) -> Mapping[str, float]:
        """The size of each function that counts, by plain name."""


class Call(NamedTuple):
    callee: str
    caller: str
    ordinal: int
    inlined: bool
    # Where it is in the build's traces.
    module: str
    row: int


class Namer:
    """Names a static function by the shortest end of its file's path that is unique."""

    def __init__(self, build: Decided) -> None:
        sites = (episode.trace.call_sites for episode in build.episodes.values())
        files = {file for each in sites if each for file in each.files if file}
        self._uses = collections.Counter(end for file in files for end in _ends(file))
        self._suffix = functools.cache(self._unique_end)

    def _unique_end(self, file: str) -> str:
        # lld gives every function that it merges this file, which is not its own.
        if file in ("", "ld-temp.o"):
            return ""
        return "@" + next((end for end in _ends(file) if self._uses[end] <= 1), file)

    def calls(self, episode: Episode) -> Iterator[Call]:
        """In the order in which they were decided."""
        sites, module = episode.trace.call_sites, episode.unit.name
        if not sites:
            return
        names = [
            plain_name(name) + self._suffix(file)
            for name, file in zip(sites.functions, sites.files, strict=True)
        ]
        seen: dict[tuple[int, int], int] = {}
        columns = (
            sites.callees.tolist(),
            sites.callers.tolist(),
            episode.trace.actions.tolist(),
        )
        for row, (callee, caller, action) in enumerate(zip(*columns, strict=True)):
            ordinal = seen[callee, caller] = seen.get((callee, caller), 0) + 1
            if names[callee] and names[caller]:
                yield Call(
                    names[callee], names[caller], ordinal, bool(action), module, row
                )

    def all_calls(self, episodes: Iterable[Episode]) -> list[Call]:
        return [call for episode in episodes for call in self.calls(episode)]


class Reach:
    """The functions whose size a decision can change, as sets of bits."""

    def __init__(self, build: Decided, calls: Sequence[Call]) -> None:
        self._bits = {name: 1 << i for i, name in enumerate(build.function_bytes)}
        self._holders = {name: self._bit(name) for call in calls for name in call[:2]}
        # Backwards, a caller's holders are those that took it in after this call.
        for call in reversed(calls):
            if call.inlined:
                self._holders[call.callee] |= self._holders[call.caller]

    def _bit(self, name: str) -> int:
        return self._bits.get(plain_name(name), 0)

    def matters(self, call: Call) -> bool:
        return bool(self._holders[call.caller])

    def of(self, sites: Sequence[Call]) -> int:
        """Their one callee, and every function that ends up holding one of them."""
        bits = self._bit(sites[0].callee)
        for caller in {site.caller for site in sites}:
            bits |= self._holders[caller]
        return bits


def _ends(file: str) -> list[str]:
    parts = file.split("/")
    return ["/".join(parts[start:]) for start in reversed(range(len(parts)))]
