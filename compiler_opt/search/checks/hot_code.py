"""The functions that a search must leave as they are: by name, or by a profile."""

import collections
import dataclasses
import re
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from compiler_opt.base.console import note
from compiler_opt.base.errors import UserError, did_you_mean, some_of
from compiler_opt.binary.image import lasting_name
from compiler_opt.binary.listing import instructions_of
from compiler_opt.build.built import Built
from compiler_opt.build.image_check import Harm
from compiler_opt.search.checks.inlined_calls import InlinedCalls
from compiler_opt.toolchain.clang import Clang
from compiler_opt.toolchain.demangle import names_to_match, symbols_matching
from compiler_opt.toolchain.process import ToolError, run

# The hottest functions that together have this share of a profile's counts.
_HOT_SHARE = 0.9
_INSTRUMENTED = re.compile(r"^  (\S.*):\n((?:    .*\n)+)", re.MULTILINE)
_COUNTS = re.compile(r"Function count: (\d+)|Block counts: \[(.*)\]")
_SAMPLED = re.compile(r"^Function: (.+): (\d+), ", re.MULTILINE)


@dataclasses.dataclass(frozen=True)
class HotCode:
    patterns: Sequence[str] = ()
    profile: Path | None = None

    def __bool__(self) -> bool:
        return bool(self.patterns or self.profile)

    def functions_in(self, built: Built, calls: InlinedCalls, clang: Clang) -> set[str]:
        """One that is inlined stands for its callers."""
        kept = {
            lasting_name(name) for p in built.programs for name in built.functions_of(p)
        }
        known = sorted(kept | calls.callees)
        named = calls.holding(self._named(known, clang) | self._profiled(known, clang))
        note(f"Hot functions to leave as they are: {len(named & kept):,}.")
        return named & kept

    def _named(self, known: Sequence[str], clang: Clang) -> set[str]:
        names, found = names_to_match(known, clang), set[str]()
        for pattern in self.patterns:
            matches = symbols_matching(pattern, names)
            if not matches:
                raise UserError(
                    f"No function matches --leave={pattern}."
                    f"{did_you_mean(pattern, names.values())} Leave out its "
                    "parameters. If it is inlined everywhere, name its callers."
                )
            found.update(matches)
        return found

    def _profiled(self, known: Sequence[str], clang: Clang) -> set[str]:
        if not self.profile:
            return set()
        counts, hot = read_profile(self.profile, clang), set[str]()
        wanted = _HOT_SHARE * counts.total()
        for name, count in counts.most_common():
            hot |= {name} if wanted > 0 else set()
            wanted -= count
        if hot.isdisjoint(known):
            raise UserError(
                f"None of the hot functions of {self.profile} is in these programs. "
                "Profile the same code, or name functions with --leave."
            )
        if missing := len(hot.difference(known)):
            note(
                f"{missing:,} of the profile's hot functions are not in these programs."
            )
        return hot.intersection(known)


class HotCodeCheck:
    """The hot functions must keep their instructions."""

    def __init__(self, baseline: Built, hot: Collection[str], clang: Clang) -> None:
        self._clang = clang
        try:
            self._own = {
                name: instructions_of(link.file.path, hot, clang)
                for name, link in (baseline.links.items() if hot else ())
            }
        except ToolError as error:
            raise UserError(f"Hot code cannot be compared, since {error}.") from None

    def harms(self, built: Built) -> Iterator[Harm]:
        for name, before in self._own.items():
            now = instructions_of(built.links[name].file.path, before, self._clang)
            if changed := sorted(f for f in before if now[f] != before[f]):
                reason = f"it changes {some_of(changed)}, which you asked to leave"
                yield Harm(reason, changed)


def read_profile(path: Path, clang: Clang) -> collections.Counter[str]:
    if not (tool := clang.tool("llvm-profdata")):
        raise UserError(f"Reading a profile needs llvm-profdata (llvm-{clang.major}).")
    problems = []
    for kind in (["--counts"], ["--sample"]):
        try:
            listing = run(
                [tool, "show", "--all-functions", *kind, str(path.absolute())], 600
            )
        except ToolError as error:
            problems.append(str(error).partition("\n")[0])
        else:
            return parse_counts(listing)
    raise UserError(
        f"Cannot read the profile: {problems[0]}. Name one that -fprofile-use or "
        "-fprofile-sample-use would take."
    )


def parse_counts(listing: str) -> collections.Counter[str]:
    """From `llvm-profdata show`, where a static's name follows its file's."""
    counts = collections.Counter[str]()
    for name, fields in _INSTRUMENTED.findall(listing):
        numbers = re.findall(r"\d+", " ".join(map(" ".join, _COUNTS.findall(fields))))
        counts[re.split("[;:]", name)[-1]] += sum(map(int, numbers))
    for name, samples in _SAMPLED.findall(listing):
        counts[lasting_name(name)] += int(samples)
    return counts
