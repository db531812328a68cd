"""Runs the user's benchmark on a build's programs, and gives its cost."""

import functools
import math
import platform
import re
import statistics
import tempfile
import time
from pathlib import Path

from compiler_opt.base.errors import UserError
from compiler_opt.build.builder import Builder
from compiler_opt.build.built import Built
from compiler_opt.build.collector import indented
from compiler_opt.search.checks.user_command import Programs, UserCommand
from compiler_opt.search.speed import counters
from compiler_opt.search.speed.counters import Counts
from compiler_opt.toolchain.process import OutOfTime, ToolError

_OWN_COST = re.compile(r"^compiler-opt cost: *(\d+(?:\.\d+)?)\s*$", re.MULTILINE)
_HOW_IT_RUNS = 'It runs in this folder, with the program in "$PROGRAM".'
_NEVER_RUNS = (
    '--benchmark does not run the program that it is given. Run "$PROGRAM", or '
    'those in "$PROGRAM_DIR", and put the command in single quotes.'
)
_NOT_COUNTED = (
    "--benchmark ran no instruction that we could count. We count those of a "
    "program for this machine, and of a qemu-… that is found on PATH. Or else have "
    "it print a line such as 'compiler-opt cost: 1234'."
)
# A counter makes a run about 50 times as long.
_COUNTED_FACTOR = 300
_TIMING_SECONDS, _FEWEST_TIMINGS, _MOST_TIMINGS = 3, 3, 25


class Benchmark:
    """Every build that it is given must have kept its programs."""

    def __init__(
        self, command: str, builder: Builder, baseline: Built, most_seconds: float
    ) -> None:
        """Refuses a command that fails, hangs or could not tell builds apart."""
        if not baseline.links:
            raise UserError(
                "--benchmark needs programs, and this corpus recorded no link."
            )
        self._command = UserCommand(command, builder)
        self._clang = builder.collector.compiler.capabilities.clang
        targets = {
            m.target or self._clang.target for m in builder.plan.described_modules
        }
        self._is_native = all(map(_runs_here, targets))
        self._counts: dict[tuple[str, ...], Counts] = {}
        self._costs: dict[tuple[str, ...], float] = {}
        printed, self._plain_seconds = self._first_run(baseline, most_seconds)
        self.has_own_cost = bool(_OWN_COST.search(printed))
        self._check_needs_programs(baseline)
        started = time.monotonic()
        try:
            self.usual_cost = self.cost(baseline)
        except ToolError as error:
            raise UserError(
                "--benchmark fails when its instructions are counted:\n"
                + indented(str(error))
            ) from None
        except OutOfTime:
            raise UserError(
                "Counting the instructions of --benchmark takes longer than "
                "--max_minutes. Give it a smaller input: a tenth of a second is enough."
            ) from None
        self.seconds = time.monotonic() - started
        if not self.usual_cost:
            raise UserError(
                "--benchmark printed a cost of 0."
                if self.has_own_cost
                else _NOT_COUNTED
            )

    def _first_run(self, baseline: Built, most_seconds: float) -> tuple[str, float]:
        with self._command.programs_of(baseline) as programs:
            started = time.monotonic()
            try:
                return self._command.run(
                    programs, most_seconds
                ), time.monotonic() - started
            except (ToolError, OutOfTime) as error:
                problem = str(error) or "it had not ended at --max_minutes"
        advice = _HOW_IT_RUNS
        if time.monotonic() - started >= most_seconds:
            advice = "It must end by itself, within a tenth of --max_minutes."
        raise UserError(
            f"--benchmark fails even on the unchanged programs:\n"
            f"{indented(problem)}\n{advice}"
        )

    def _check_needs_programs(self, baseline: Built) -> None:
        with self._command.programs_of(baseline) as programs:
            for path in programs.files.values():
                path.unlink()
            try:
                printed = self._command.run(programs, self._limit(10))
            except ToolError:
                return
        # A pipe hides a failure, so the counter or the cost has the last word.
        if self.has_own_cost and _OWN_COST.search(printed):
            raise UserError(_NEVER_RUNS)
        if not self.has_own_cost and self._count(baseline, is_missing=True).total:
            raise UserError(_NEVER_RUNS)
        if self._is_native and not (self.has_own_cost or self.counts(baseline).total):
            raise UserError(_NEVER_RUNS)

    def _limit(self, factor: float) -> float:
        return 10 + factor * self._plain_seconds

    @property
    def unit(self) -> str:
        return "cost" if self.has_own_cost else "instructions"

    def slowdown(self, built: Built) -> float:
        """In percent. Raises ToolError if the benchmark fails."""
        return 100 * (self.cost(built) / self.usual_cost - 1)

    def cost(self, built: Built) -> float:
        if (key := _key(built)) not in self._costs:
            self._costs[key] = (
                self._own_cost(built) if self.has_own_cost else self.counts(built).total
            )
        return self._costs[key]

    def _own_cost(self, built: Built) -> float:
        with self._command.programs_of(built) as programs:
            costs = _OWN_COST.findall(self._command.run(programs, self._limit(10)))
        if not costs:
            raise ToolError("it printed no cost")
        return sum(map(float, costs))

    def counts(self, built: Built) -> Counts:
        """They are large, so only the latest few are kept."""
        key = _key(built)
        is_known = key in self._counts
        self._counts[key] = self._counts.pop(key) if is_known else self._count(built)
        if len(self._counts) > 4:
            del self._counts[next(iter(self._counts))]
        return self._counts[key]

    def _count(self, built: Built, *, is_missing: bool = False) -> Counts:
        with (
            self._command.programs_of(built) as programs,
            tempfile.TemporaryDirectory() as name,
        ):
            output, variables = Path(name), {}
            if not self._is_native:
                variables = counters.count_in_emulators(output)
            elif not is_missing:
                counters.count_natively(
                    programs.executables, programs.libraries, output, self._clang
                )
            content = programs.files[programs.main].read_bytes()
            for path in programs.files.values() if is_missing else ():
                path.unlink()
            self._command.run(programs, self._limit(_COUNTED_FACTOR), variables)
            if is_missing:
                programs.files[programs.main].write_bytes(content)
            return counters.read_counts(output, programs.files, programs.main)

    @functools.cached_property
    def timings(self) -> int:
        wanted = _TIMING_SECONDS / (2 * self._plain_seconds)
        return int(min(max(wanted, _FEWEST_TIMINGS), _MOST_TIMINGS))

    @property
    def seconds_to_time(self) -> float:
        return 0 if self.has_own_cost else 2 * self.timings * self._plain_seconds

    def time_against(self, built: Built, baseline: Built) -> tuple[float, float]:
        """How much longer it takes, in percent, and twice its standard error."""

        def seconds(programs: Programs) -> float:
            started = time.monotonic()
            self._command.run(programs, self._limit(10))
            return time.monotonic() - started

        with (
            self._command.programs_of(built) as new,
            self._command.programs_of(baseline) as old,
        ):
            changes = [
                100 * (seconds(new) / seconds(old) - 1) for _ in range(self.timings)
            ]
        noise = 2 * statistics.stdev(changes) / math.sqrt(len(changes))
        return statistics.median(changes), noise


def _key(built: Built) -> tuple[str, ...]:
    return tuple(link.file.digest for link in built.links.values())


def _runs_here(triple: str) -> bool:
    own = {"x86_64": "x86_64|i[3-6]86"}.get(platform.machine(), platform.machine())
    return bool(re.match(f"({own})-.*linux", triple))
