"""The decisions of a build, under the names that rules use."""

import collections
import functools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple, Protocol

from compiler_opt.build.jobs import JobResult
from compiler_opt.recipe.trace import plain_name


class Decided(Protocol):
    """Some compiles and links, with their decisions."""

    @property
    def recorded(self) -> Mapping[str, JobResult]: ...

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
        sites = (episode.trace.call_sites for episode in build.recorded.values())
        files = {file for each in sites if each for file in each.files if file}
        self._uses = collections.Counter(end for file in files for end in _ends(file))
        self._suffix = functools.cache(self._unique_end)
        # Every trial is compared with this one build, whose calls are named only once.
        self._episodes, self._calls = build.recorded, dict[str, list[Call]]()

    def _unique_end(self, file: str) -> str:
        # lld gives every function that it merges this file, which is not its own.
        if file in ("", "ld-temp.o"):
            return ""
        return "@" + next((end for end in _ends(file) if self._uses[end] <= 1), file)

    def calls(self, episode: JobResult) -> list[Call]:
        """In the order in which they were decided."""
        if episode is not self._episodes.get(name := episode.unit.name):
            return list(self._named_calls(episode))
        if name not in self._calls:
            self._calls[name] = list(self._named_calls(episode))
        return self._calls[name]

    def _named_calls(self, episode: JobResult) -> Iterator[Call]:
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

    def all_calls(self, episodes: Iterable[JobResult]) -> list[Call]:
        return [call for episode in episodes for call in self.calls(episode)]


class Reach:
    """The functions whose size a decision can change, as sets of bits."""

    def __init__(self, build: Decided, calls: Sequence[Call]) -> None:
        bits = {name: 1 << i for i, name in enumerate(build.function_bytes)}
        names = {call.callee for call in calls} | {call.caller for call in calls}
        self._own = {name: bits.get(plain_name(name), 0) for name in names}
        self._holders = dict(self._own)
        # Backwards, a caller's holders are those that took it in after this call.
        for call in reversed(calls):
            if call.inlined:
                self._holders[call.callee] |= self._holders[call.caller]

    def matters(self, call: Call) -> bool:
        return bool(self._holders[call.caller])

    def of(self, sites: Sequence[Call]) -> int:
        """Their one callee, and every function that ends up holding one of them."""
        bits = self._own[sites[0].callee]
        for site in sites:
            bits |= self._holders[site.caller]
        return bits


def _ends(file: str) -> list[str]:
    parts = file.split("/")
    return ["/".join(parts[start:]) for start in reversed(range(len(parts)))]
