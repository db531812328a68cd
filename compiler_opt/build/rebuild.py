"""Builds from source by the user's own commands, with the flags that we print.

A search works on captured bitcode and on copies of links. This shows whether the user
will get the size that it found. Every output goes to a scratch folder.
"""

import concurrent.futures
import contextlib
import dataclasses
import os
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from compiler_opt.base.errors import UserError
from compiler_opt.binary.sizes import ObjectSize, Size, measure
from compiler_opt.build.baseline import blind_spots
from compiler_opt.build.cache import Blob
from compiler_opt.build.gcc_rebuild import GccRebuilder
from compiler_opt.build.jobs import Job, JobResult, Unit
from compiler_opt.build.link_memory import memory_use
from compiler_opt.build.plan import Plan
from compiler_opt.corpus.capture.records import first_error
from compiler_opt.corpus.command_line import without_policy, without_side_outputs
from compiler_opt.corpus.commands import (
    Commands,
    Invocation,
    Origin,
    read_commands,
    was_captured_here,
)
from compiler_opt.corpus.corpus import Module
from compiler_opt.corpus.gnu_lto import Run
from compiler_opt.corpus.links import LinkStep, Program
from compiler_opt.corpus.relink import relink
from compiler_opt.corpus.selection import Selection
from compiler_opt.plugin.flags import (
    for_cargo,
    for_compiles,
    for_gcc_compiles,
    for_link,
    installed,
)
from compiler_opt.plugin.library import lld_flags
from compiler_opt.recipe.recipe import Recipe
from compiler_opt.toolchain.clang import Clang
from compiler_opt.toolchain.driver import parse_jobs, wasm_opt_level, with_flags
from compiler_opt.toolchain.link_line import for_relink, is_lld
from compiler_opt.toolchain.process import OutOfTime, ToolError, run
from compiler_opt.toolchain.response_files import expand_response_files


class CannotRebuild(Exception):
    """Its message ends the sentence 'No size is promised, since ...'."""


@dataclasses.dataclass(frozen=True)
class _Step:
    invocation: Invocation
    seconds: float
    # Absolute, for a compile.
    source: str


class Rebuilder:
    def __init__(self, selection: Selection, clang: Clang, num_workers: int) -> None:
        """Raises CannotRebuild."""
        self._clang, self._num_workers = clang, num_workers
        plan = Plan(selection, clang.major, with_speed_code=True)
        self._plan = plan = dataclasses.replace(plan, ported=frozenset(plan.gcc_files))
        self._gcc = GccRebuilder(clang, self._run)
        self._compiles, self._links = dict[str, _Step](), dict[str, _Step]()
        self._cargo: dict[str, _Step] = {}
        if len(plan.steps) < len(plan.programs):
            raise CannotRebuild(
                "the corpus has no link, and so its size is an estimate"
            )
        if selection.is_edited:
            raise CannotRebuild("gin bindings change the build's flags")
        if spots := [spot for p in plan.programs for spot in blind_spots(p)]:
            raise CannotRebuild(spots[0].removesuffix("."))
        for corpus in selection.corpora:
            if not (commands := read_commands(corpus.root)):
                raise CannotRebuild(
                    f"{corpus.root} lacks the build's commands. Capture it again"
                )
            if not (corpus.is_trusted or was_captured_here(corpus.root)):
                raise CannotRebuild(
                    "that takes running the commands in a corpus from elsewhere. If it "
                    "is your own, pass --trust_corpus"
                )
            self._add(commands, corpus.prefix, corpus.programs)
        if unknown := [m.name for m in plan.modules if m.name not in self._compiles]:
            raise CannotRebuild(f"clang's driver did not compile {unknown[0]}")

    def _add(
        self, commands: Commands, prefix: str, programs: Sequence[Program]
    ) -> None:
        def step(origin: Origin) -> _Step:
            invocation = commands.invocations[origin.invocation]
            return _Step(invocation, origin.seconds, origin.source)

        self._compiles |= {prefix + n: step(o) for n, o in commands.modules.items()}
        self._links |= {prefix + n: step(o) for n, o in commands.programs.items()}
        if commands.cargo:
            self._cargo |= {program.name: step(commands.cargo) for program in programs}

    def expected_seconds(self, link_seconds: float) -> float:
        if self._cargo:
            return max(step.seconds for step in self._cargo.values())
        each = [self._compiles[module.name].seconds for module in self._plan.modules]
        return max(sum(each) / self._num_workers, *each, 0) + link_seconds

    def size_with(self, recipe: Recipe, deadline: float | None) -> Size:
        """Raises CannotRebuild, or OutOfTime at that `time.monotonic()`."""
        self._recipe, self._deadline = recipe, deadline
        self._library = installed(recipe, self._clang)
        try:
            with tempfile.TemporaryDirectory() as scratch:
                build = self._by_cargo if self._cargo else self._by_clang
                build = self._by_launcher if self._plan.gcc_files else build
                return Size.total(build(Path(scratch)))
        except (ToolError, UserError) as error:
            raise CannotRebuild(
                f"your commands cannot be run again: {first_error(error)}"
            ) from None

    def _run(
        self, argv: Sequence[str], cwd: Path, env: dict[str, str] | None = None
    ) -> str:
        left = self._deadline and self._deadline - time.monotonic()
        try:
            return run(argv, left, cwd=cwd, env=env)
        except ToolError:
            if self._deadline and time.monotonic() >= self._deadline:
                raise OutOfTime from None
            raise

    def _by_cargo(self, scratch: Path) -> list[Size]:
        sizes, config = [], scratch / "config.toml"
        for program in self._plan.programs:
            invocation = self._cargo[program.name].invocation
            folder, (cargo, *rest) = Path(invocation.directory), invocation.argv
            config.write_text(
                for_cargo(self._recipe, self._library, self._clang, folder)
            )
            places = ("CARGO_TARGET_DIR", "CARGO_BUILD_BUILD_DIR")
            env = invocation.environment | dict.fromkeys(places, f"{scratch}/target")
            self._run([cargo, f"--config={config}", *rest], folder, env)
            made = (scratch / "target").rglob(os.path.basename(program.name))
            if not (file := next(filter(Path.is_file, made), None)):
                raise ToolError(f"cargo made no {program.name}")
            sizes.append(measure(file).whole)
        return sizes

    def _by_clang(self, scratch: Path) -> list[Size]:
        return self._build(
            self._plan, scratch, self._compile, self._link_step, self._run
        )

    def _by_launcher(self, scratch: Path) -> list[Size]:
        recipe = self._recipe
        plan = dataclasses.replace(
            self._plan, lto_flag=recipe.lto_flag, ported=recipe.ported
        )
        flags = for_gcc_compiles(recipe, self._clang)

        def compiled(module: Module) -> JobResult:
            step = self._compiles[module.name]
            return _made(
                module, self._gcc.by_clang(step.invocation, step.source, flags)
            )

        return self._build(plan, scratch, compiled, self._direct_link, self._run)

    def size_with_gccs_lto(self, deadline: float | None) -> Size | None:
        """None if that does not build. Raises OutOfTime."""
        self._deadline, variables = deadline, dict[str, str]()
        members = (each for step in self._plan.steps for each in step.archives.values())
        archived = {piece.module for pieces in members for piece in pieces}

        def compiled(module: Module) -> JobResult:
            step, is_archived = self._compiles[module.name], module.name in archived
            return _made(
                module,
                self._gcc.by_gcc_for_lto(step.invocation, step.source, is_archived),
            )

        def link_step(program: Program, step: LinkStep) -> tuple[LinkStep, list[str]]:
            if program.name not in self._links:
                raise ToolError("GCC's driver does not run this link")
            options, its_variables = self._gcc.lto_link(
                self._links[program.name].invocation
            )
            variables.update(its_variables)
            return step, options

        with tempfile.TemporaryDirectory() as scratch, contextlib.suppress(ToolError):
            variables["TMPDIR"] = f"{scratch}/0"
            return Size.total(
                self._build(
                    self._plan,
                    Path(scratch),
                    compiled,
                    link_step,
                    lambda argv, cwd: self._run(argv, cwd, variables),
                )
            )
        return None

    def _build(
        self,
        plan: Plan,
        scratch: Path,
        compiled: Callable[[Module], JobResult],
        link_step: Callable[[Program, LinkStep], tuple[LinkStep, list[str]]],
        run_tool: Run,
    ) -> list[Size]:
        modules, links = plan.modules, dict[str, JobResult]()
        threads = concurrent.futures.ThreadPoolExecutor(self._num_workers)
        try:
            objects = threads.map(compiled, modules)
            compiles = {m.name: made for m, made in zip(modules, objects, strict=True)}
        finally:
            threads.shutdown(wait=False, cancel_futures=True)
        sizes = []
        for program in (program for stage in plan.stages for program in stage):
            link = plan.link(program, compiles, links)
            step, more = link_step(program, link.step)
            link = dataclasses.replace(link, step=step, is_trusted=True)
            folder = scratch / str(len(links))
            output = relink(link, self._clang, folder, run_tool, more).program
            links[program.name] = made = _made(
                link, output.read_bytes(), measure(output)
            )
            filler = memory_use(link, output.read_bytes()).filler
            sizes.append(made.size.whole.less(filler))
        return sizes

    def _jobs(self, invocation: Invocation) -> list[list[str]]:
        """What clang's driver runs, given the flags for such a command line."""
        flags = []
        if any(step.invocation is invocation for step in self._compiles.values()):
            flags += for_compiles(self._recipe, self._library)
        if any(step.invocation is invocation for step in self._links.values()):
            flags += for_link(self._recipe, self._library)
        argv = with_flags(without_policy(invocation.argv), [*flags, "-###"])
        folder = Path(invocation.directory)
        return parse_jobs(self._run(argv, folder, invocation.environment))

    def _compile(self, module: Module) -> JobResult:
        """Runs each job that continues from the source, as -save-temps has several."""
        step = self._compiles[module.name]
        folder, made = Path(step.invocation.directory), dict[str, str]()
        with tempfile.TemporaryDirectory() as scratch:
            for job in self._jobs(step.invocation):
                is_next = job[-1] in made or str(folder / job[-1]) == step.source
                # The assembler's input comes last too, and a linker's never does alone.
                if is_next and "-o" in job and not self._is_link(job):
                    output = f"{scratch}/{len(made)}.o"
                    tool, *flags = without_side_outputs(job[:-1])
                    source = made.get(job[-1], job[-1])
                    argv = [tool, *flags, source, "-o", output]
                    self._run(argv, folder, step.invocation.environment)
                    made[job[job.index("-o") + 1]] = output
            if not made:
                raise ToolError(f"no command compiles {step.source}")
            return _made(module, Path([*made.values()][-1]).read_bytes())

    def _is_link(self, job: Sequence[str]) -> bool:
        linkers = {os.path.realpath(step.linker) for step in self._plan.steps}
        return os.path.realpath(job[0]) in linkers or is_lld(job[0])

    def _direct_link(
        self, program: Program, step: LinkStep
    ) -> tuple[LinkStep, list[str]]:
        """Another driver links it, or the build runs the linker itself."""
        loading = lld_flags(self._library, step.is_wasm) * step.lto
        return step, [*loading, *self._recipe.link_arguments(lto=step.lto)]

    def _link_step(
        self, program: Program, step: LinkStep
    ) -> tuple[LinkStep, list[str]]:
        """Its link as the driver now makes it, and any arguments to add."""
        origin = self._links.get(program.name)
        jobs = self._jobs(origin.invocation) if origin else []
        if not (link := next(filter(self._is_link, reversed(jobs)), None)):
            return self._direct_link(program, step)
        linker, *arguments = expand_response_files(link, Path(step.directory))
        arguments = for_relink(linker, arguments, keeps_policy=True)
        # The driver's temporary objects have new names each time.
        outputs = {j[j.index("-o") + 1] for j in jobs[: jobs.index(link)] if "-o" in j}
        pieces = {piece.name for piece in step.files}
        gone = (a for a in step.arguments if a in pieces and a not in arguments)
        arguments = [
            next(gone, a) if a in outputs and a not in step.arguments else a
            for a in arguments
        ]
        level = wasm_opt_level(jobs)
        return dataclasses.replace(
            step, linker=linker, arguments=tuple(arguments), wasm_opt=level
        ), []


def _made(unit: Unit, output: bytes, size: ObjectSize | None = None) -> JobResult:
    return JobResult(Job(unit), size or ObjectSize(0, 0, {}), output=Blob(output))
