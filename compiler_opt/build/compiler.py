"""Runs one job. This is the one code path that compiles and links a corpus."""

import dataclasses
import os
import shlex
import shutil
import tempfile
import time
from collections.abc import Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import NamedTuple

from compiler_opt.base.errors import UserError
from compiler_opt.base.files import digest
from compiler_opt.binary.sizes import ObjectSize
from compiler_opt.build.channel_route import ChannelRoute
from compiler_opt.build.jobs import Failure, Job, JobResult, Unit
from compiler_opt.build.outputs import sized_object, sized_program
from compiler_opt.build.trial_sizes import trial_sizes
from compiler_opt.corpus.corpus import Module
from compiler_opt.corpus.gnu_lto import LTO_OBJECT, Run
from compiler_opt.corpus.relink import Link, Relinked, relink
from compiler_opt.plugin.launcher import stack_flags
from compiler_opt.plugin.library import (
    OPTIMIZED_FILE,
    STAGED_LIBRARY,
    Plugin,
    compile_flags,
    discard_outputs,
    lld_flags,
    read_listing,
    read_trace,
)
from compiler_opt.plugin.model_file import encode_model
from compiler_opt.recipe.policy import INLINING
from compiler_opt.recipe.recipe import Recipe
from compiler_opt.recipe.trace import NO_DECISIONS, Trace
from compiler_opt.toolchain.channel import Channel
from compiler_opt.toolchain.driver import unreadable_format
from compiler_opt.toolchain.probe import DEFAULT_DECISION, Capabilities
from compiler_opt.toolchain.process import Child, ToolError, supervised

# A trial of steps takes a second or two, unless a step has hung the compiler.
_TRIAL_SECONDS = 60


class Made(NamedTuple):
    output: Path
    trace: Trace
    has_overflowed: bool = False


@dataclasses.dataclass(frozen=True)
class Compiler:
    """A probed clang and the way to run it."""

    capabilities: Capabilities
    timeout: float = 60
    launcher: str | None = None
    llvm_size: str | None = None
    # The fast way to apply a policy. Without it, the channel does.
    plugin: Plugin | None = None
    # For one compile or link. None is half of the machine that runs it.
    memory_gb: float | None = None

    @property
    def features(self) -> tuple[str, ...]:
        """Of a call: LLVM's own, and then those that only the plugin sees."""
        return self.plugin.features if self.plugin else self.capabilities.features

    def check_recipe(self, recipe: Recipe) -> None:
        """Refuses a recipe that this compiler cannot apply."""
        if recipe.foreign:
            recipe.foreign.check_features(self.capabilities.features)
        elif self.plugin:
            self.plugin.check_features(recipe)
        elif policy := recipe.policy:
            recipe.check_untuned("the interactive channel")
            policy.normalizer.columns_in(self.features)
            if not policy.layers:
                raise UserError(
                    "The channel applies only a network for inlining, and this policy "
                    "has none. It needs the plugin; see `compiler-opt doctor`."
                )

    def can_size_functions(self, module: Module) -> bool:
        """Whether a compile names its call sites and sizes each function."""
        target = module.target or self.capabilities.clang.target
        return bool(self._plugin_for(module)) and not unreadable_format(target)

    def cost(self, job: Job) -> int:
        """How many compiles `job` counts as."""
        is_traced_twice = (
            job.record
            and not (job.recipe.policy or self._plugin_for(job.unit))
            and self.capabilities.default_slot != DEFAULT_DECISION
        )
        return job.unit.cost * (1 + is_traced_twice)

    def key(self, job: Job) -> str:
        """A digest of all that decides the result of a job that is not sampled."""
        unit, clang = job.unit, self.capabilities.clang
        assert job.seed is None and not (job.analysis or job.consultant)
        # In a large corpus, a module's digest does not cover all of its bytes.
        contents = map(Path.read_bytes, unit.files if isinstance(unit, Module) else ())
        linker = unit.step.linker if isinstance(unit, Link) else None
        # A wrapper says the same of itself as the clang behind it.
        tools = map(_stamp, filter(None, (clang.path, self.launcher, linker)))
        return digest(
            clang.identity,
            self.plugin.advisor_file if self.plugin and job.needs_plugin else "",
            encode_model(job.varied_recipe, task=job.task),
            *job.recipe.flags,
            job.recipe.foreign.digest if job.recipe.foreign else "",
            repr((unit.name, unit.digest, job.record, job.itemize, job.keep_output)),
            repr((job.keep_optimized, isinstance(unit, Link) and bool(unit.optimized))),
            *tools,
            *contents,
        )

    def run(self, job: Job, temporary: Path | None = None) -> JobResult | Failure:
        start = time.monotonic()
        try:
            with tempfile.TemporaryDirectory(dir=temporary) as scratch:
                output, trace, has_overflowed = self.make(job, Path(scratch))
                if isinstance(job.unit, Link):
                    outcome = sized_program(job, output, Path(scratch), has_overflowed)
                elif job.task and job.task.variants:
                    sizes = trial_sizes(output.read_bytes(), len(job.task.variants))
                    outcome = JobResult(job, ObjectSize(0, 0, {}), finding=sizes)
                else:
                    outcome = sized_object(job, output, self.llvm_size)
                listing = read_listing(Path(scratch, STAGED_LIBRARY))
                content = output.read_bytes() if job.keep_output else b""
                saved = Path(scratch, OPTIMIZED_FILE)
                optimized = (
                    saved.read_bytes() if job.keep_optimized and saved.exists() else b""
                )
        except ToolError as error:
            return Failure(job, str(error), time.monotonic() - start)
        outcome = dataclasses.replace(
            outcome,
            trace=trace if job.record or job.consultant else NO_DECISIONS,
            output=content,
            listing=listing,
            optimized=optimized,
        )
        if job.analysis:
            size = outcome.size
            size = size if job.itemize else dataclasses.replace(size, functions={})
            outcome = JobResult(
                job, size, output=content, finding=job.analysis(outcome)
            )
        return dataclasses.replace(outcome, seconds=time.monotonic() - start)

    def make(self, job: Job, folder: Path) -> Made:
        """Writes the output in an empty folder, or raises ToolError."""
        unit, recipe = job.unit, job.varied_recipe
        library = self._stage(job, recipe, folder, job.record)
        if isinstance(unit, Module):
            output = folder / "module.o"
            return Made(output, self._compile(job, recipe, unit, output, library))

        def run(argv: list[str], cwd: Path) -> str:
            try:
                return self._finish(argv, folder, self.timeout * unit.cost, cwd)
            except ToolError:
                # A link that overflows is run again, and the plugin only appends.
                if library and not unit.step.is_gcc:
                    discard_outputs(library)
                raise

        program, has_overflowed = self._link(unit, recipe, folder, library, run)
        return Made(
            program, read_trace(library) if library else NO_DECISIONS, has_overflowed
        )

    def _compile(
        self, job: Job, recipe: Recipe, unit: Module, output: Path, library: Path | None
    ) -> Trace:
        folder = output.parent
        inliner = recipe.network and recipe.network.networks.get(INLINING)
        if library and job.consultant:
            with Channel(folder, library.stem) as channel:
                argv = self._argv(
                    unit, output, library, job.consultant.flags(channel.base)
                )
                with self._running(argv, folder, self.timeout) as clang:
                    return job.consultant.serve(channel, clang)
        elif library and job.task and job.task.variants:
            self._run_trial(self._argv(unit, output, library), library)
        elif recipe.foreign:
            return self.channel_route(unit, output).ask(recipe.foreign)
        elif library or not (inliner or job.record):
            argv = self._argv(unit, output, library, recipe.compile_arguments)
            self._finish(argv, folder, self.timeout)
        else:
            route = self.channel_route(unit, output)
            if not inliner:
                return route.follow_heuristic()
            return route.follow(inliner, job.seed, stack_flags(unit.command))
        return read_trace(library) if library else NO_DECISIONS

    def _run_trial(self, argv: list[str], library: Path) -> None:
        """A failure's last line names the function that the compiler was at."""
        try:
            self._finish(argv, library.parent, min(self.timeout, _TRIAL_SECONDS))
        except ToolError as error:
            progress = library.with_suffix(".progress")
            function = (
                progress.read_text().partition("\n")[0] if progress.exists() else ""
            )
            raise ToolError(f"{error}\n{function}") from None

    def channel_route(self, module: Module, output: Path) -> ChannelRoute:
        def start(flags: Sequence[str]) -> AbstractContextManager[Child]:
            return self._running(
                self._argv(module, output, None, flags), output.parent, self.timeout
            )

        return ChannelRoute(self.capabilities, output.parent, start)

    def reproducer(self, job: Job, folder: Path) -> str:
        """A shell command that repeats `job`, with the files that it needs in `folder`.

        Through the channel, it compiles under LLVM's heuristic instead.
        """
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        library = self._stage(job, job.varied_recipe, folder, False)
        if isinstance(job.unit, Module):
            argv = self._argv(
                job.unit, folder / "module.o", library, job.recipe.compile_arguments
            )
            return shlex.join(self._launched(argv))
        commands = []

        def keep_the_link(argv: list[str], cwd: Path) -> str:
            commands.append(
                f"cd {shlex.quote(str(cwd))} && {shlex.join(self._launched(argv))}"
            )
            packs_archive = cwd == folder
            return self._finish(argv, folder, self.timeout) if packs_archive else ""

        try:
            self._link(job.unit, job.recipe, folder, library, keep_the_link)
        except ToolError as error:
            return commands[-1] if commands else f": {shlex.quote(str(error))}"
        return commands[-1]

    def _plugin_for(self, unit: Unit) -> Plugin | None:
        # clang's ThinLTO back end ignores plugins, and a plain link has no use for one.
        is_reached = (
            unit.step.lto if isinstance(unit, Link) else not unit.is_distributed
        )
        return self.plugin if is_reached else None

    def _stage(self, job: Job, recipe: Recipe, folder: Path, logs: bool) -> Path | None:
        plugin = self._plugin_for(job.unit)
        if not (plugin and (recipe.needs_plugin or logs or job.task)):
            return None
        given = job.unit.optimized if isinstance(job.unit, Link) else None
        optimized = given or job.keep_optimized
        return plugin.stage(folder, recipe, job.seed, logs, job.task, optimized)

    def _link(
        self, link: Link, recipe: Recipe, folder: Path, library: Path | None, run: Run
    ) -> Relinked:
        is_wasm = link.step.is_wasm
        flags = [f"--lto-obj-path={folder / LTO_OBJECT}"] * (
            link.step.lto and not is_wasm
        )
        flags += lld_flags(library, is_wasm) if library else []
        flags += recipe.link_arguments(lto=link.step.lto)
        return relink(link, self.capabilities.clang, folder, run, flags)

    def _launched(self, argv: list[str]) -> list[str]:
        return [self.launcher, *argv] if self.launcher else argv

    def _running(
        self,
        argv: list[str],
        folder: Path,
        seconds: float,
        cwd: Path | None = None,
        printed: list[str] | None = None,
    ) -> AbstractContextManager[Child]:
        machine = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
        limit = int(self.memory_gb * 2**30) if self.memory_gb else machine // 2
        return supervised(
            self._launched(argv),
            seconds,
            cwd=cwd or folder,
            env={"TMPDIR": str(folder)},  # A crashing driver leaves files there.
            memory_bytes=limit,
            output=printed,
        )

    def _finish(
        self, argv: list[str], folder: Path, seconds: float, cwd: Path | None = None
    ) -> str:
        printed: list[str] = []
        with self._running(argv, folder, seconds, cwd, printed):
            pass
        return printed[0]

    def _argv(
        self,
        module: Module,
        output: Path,
        library: Path | None,
        flags: Sequence[str] = (),
    ) -> list[str]:
        clang = self.capabilities.clang
        # clang has no full-LTO pipeline, and only lld can take the plugin to ThinLTO.
        if not (
            module.is_merged or (module.thinlto_index and self._plugin_for(module))
        ):
            flags = [*(compile_flags(library) if library else ()), *flags]
            return [clang.path, *module.clang_arguments(output, flags)]
        if not (lld := clang.tool("ld.lld")):
            raise ToolError(f"LTO modules need lld (apt-get install lld-{clang.major})")
        flags = [*(lld_flags(library) if library else ()), *flags]
        return [lld, *module.lld_arguments(output, flags)]


def _stamp(tool: str) -> str:
    status = os.stat(tool) if os.path.exists(tool) else None
    return repr((tool, status and (status.st_size, status.st_mtime_ns)))
