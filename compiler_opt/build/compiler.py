"""Runs one job. This is the one code path that compiles corpus modules."""

import dataclasses
import os
import re
import shlex
import shutil
import tempfile
import time
from collections.abc import Sequence
from contextlib import AbstractContextManager
from pathlib import Path

import numpy as np

from compiler_opt.build.jobs import Episode, Failure, Job
from compiler_opt.corpus.corpus import Module
from compiler_opt.llvm.channel import Advisor, Channel, Decide
from compiler_opt.llvm.probe import DEFAULT_DECISION, Capabilities
from compiler_opt.llvm.process import Child, ToolError, supervised
from compiler_opt.llvm.sizes import measure
from compiler_opt.plugin.library import Plugin, compile_flags, lld_flags, read_trace
from compiler_opt.recipe.advisors import follow_feature, follow_policy, follow_script
from compiler_opt.recipe.policy import Policy
from compiler_opt.recipe.trace import NO_DECISIONS, Trace

_NOT_ELF = re.compile("apple|darwin|macho|windows|mingw|uefi|wasm|aix")


@dataclasses.dataclass(frozen=True)
class Compiler:
    """A probed clang and the way to run it."""

    capabilities: Capabilities
    timeout: float = 60
    launcher: str | None = None
    llvm_size: str | None = None
    # The fast way to apply a policy. Without it, the channel does.
    plugin: Plugin | None = None
    # For one compile. None is half of the machine that runs it.
    memory_gb: float | None = None

    def check_policy(self, policy: Policy) -> None:
        """Refuses a policy that this compiler cannot apply."""
        policy.normalizer.columns_in(self.capabilities.features)
        if not self.plugin:
            policy.check_untuned("the interactive channel")

    def can_size_functions(self, module: Module) -> bool:
        """Whether a compile names its call sites and sizes each function."""
        named = re.findall(r"-(?:triple|target)[ =](\S+)", " ".join(module.command))
        target = named[-1] if named else self.capabilities.clang.identity.split()[-1]
        return bool(self.plugin) and not _NOT_ELF.search(target)

    def cost(self, job: Job) -> int:
        """How many times `job` runs clang, when nothing is cached."""
        traces_heuristic = job.record and not job.policy and not self.plugin
        return 2 if traces_heuristic and self._default_hides_a_feature else 1

    @property
    def _default_hides_a_feature(self) -> bool:
        return self.capabilities.default_slot != DEFAULT_DECISION

    def run(self, job: Job, temporary: Path | None = None) -> Episode | Failure:
        start = time.monotonic()
        try:
            with tempfile.TemporaryDirectory(dir=temporary) as scratch:
                output = Path(scratch, "module.o")
                trace = self.compile(job, output)
                by_function = job.keep_object or bool(job.analysis)
                size = measure(output, self.llvm_size, functions=by_function)
                code = output.read_bytes() if job.keep_object else b""
        except ToolError as error:
            return Failure(job.module, str(error), time.monotonic() - start)
        episode = Episode(
            job.module, size, trace, 0, code, None, job.policy_version, job.noise
        )
        if job.analysis:
            episode = dataclasses.replace(
                episode,
                finding=job.analysis(episode),
                trace=NO_DECISIONS,
                size=dataclasses.replace(size, functions={}),
            )
        return dataclasses.replace(episode, seconds=time.monotonic() - start)

    def compile(self, job: Job, output: Path) -> Trace:
        """Writes the object file in an empty folder, or raises ToolError."""
        job = dataclasses.replace(job, policy=job.effective_policy)
        if self.plugin and (job.policy or job.record):
            library = self.plugin.stage(output.parent, job.policy, job.seed, job.record)
            self._finish(self._plugin_argv(job.module, output, library), output)
            return read_trace(library)
        if job.policy is not None:
            logits: list[np.ndarray] = []
            advisor = follow_policy(job.policy, job.seed, logits)
            trace = self._ask(job.module, output, advisor)
            if not job.record:
                return NO_DECISIONS
            pairs = np.array(logits, np.float32).reshape(-1, 2)
            return dataclasses.replace(trace, logits=pairs)
        if job.record:
            return self._trace_heuristic(job.module, output)
        self._finish(self._argv(job.module, output), output)
        return NO_DECISIONS

    def reproducer(self, job: Job, folder: Path) -> str:
        """A shell command that repeats `job`, with the files that it needs in `folder`.

        Through the channel, it compiles under LLVM's heuristic instead.
        """
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        output = folder / "module.o"
        if not self.plugin:
            return shlex.join(self._argv(job.module, output))
        library = self.plugin.stage(folder, job.effective_policy, job.seed, False)
        return shlex.join(self._plugin_argv(job.module, output, library))

    def _running(self, argv: list[str], output: Path) -> AbstractContextManager[Child]:
        machine = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
        limit = int(self.memory_gb * 2**30) if self.memory_gb else machine // 2
        folder = output.parent
        environment = {"TMPDIR": str(folder)}  # A crashing driver leaves files there.
        return supervised(
            argv, self.timeout, cwd=folder, env=environment, memory_bytes=limit
        )

    def _finish(self, argv: list[str], output: Path) -> None:
        with self._running(argv, output):
            pass

    def _plugin_argv(self, module: Module, output: Path, library: Path) -> list[str]:
        flags_for = lld_flags if self.uses_lld(module) else compile_flags
        return self._argv(module, output, flags_for(library))

    def _argv(
        self, module: Module, output: Path, extra: Sequence[str] = ()
    ) -> list[str]:
        launcher = [self.launcher] if self.launcher else []
        clang = self.capabilities.clang
        if not self.uses_lld(module):
            return [*launcher, clang.path, *module.clang_arguments(output, extra)]
        if not (lld := clang.tool("ld.lld")):
            raise ToolError(f"LTO modules need lld (apt-get install lld-{clang.major})")
        return [*launcher, lld, *module.lld_arguments(output, extra)]

    def uses_lld(self, module: Module) -> bool:
        # clang has no full-LTO pipeline, and its ThinLTO back end ignores plugins.
        return module.is_merged or bool(module.thinlto_index and self.plugin)

    def _trace_heuristic(self, module: Module, output: Path) -> Trace:
        slot = self.capabilities.default_slot
        if slot is None:
            raise ToolError("this clang does not reveal its heuristic's decisions")
        trace = self._ask(module, output, follow_feature(slot), include_default=True)
        if self._default_hides_a_feature:
            return self._ask(module, output, follow_script(trace.actions.tolist()))
        kept = [i for i, name in enumerate(trace.names) if name != DEFAULT_DECISION]
        names = tuple(trace.names[i] for i in kept)
        return Trace(names, trace.features[:, kept], trace.actions)

    def _ask(
        self,
        module: Module,
        output: Path,
        advisor: Advisor,
        *,
        include_default: bool = False,
    ) -> Trace:
        recorder = _Recorder(advisor)
        with Channel(output.parent) as channel:
            flags = channel.flags(include_default=include_default)
            argv = self._argv(module, output, flags)
            with self._running(argv, output) as clang:
                channel.serve(clang, recorder)
        return recorder.trace()


class _Recorder:
    """An advisor that passes questions on, and keeps them with their answers."""

    def __init__(self, advisor: Advisor) -> None:
        self._advisor = advisor
        self._names: tuple[str, ...] = ()
        self._rows: list[np.ndarray] = []
        self._actions: list[bool] = []

    def __call__(self, names: tuple[str, ...]) -> Decide:
        self._names = names
        decide = self._advisor(names)

        def record(values: np.ndarray) -> bool:
            self._rows.append(values)
            self._actions.append(decide(values))
            return self._actions[-1]

        return record

    def trace(self) -> Trace:
        shape = len(self._rows), len(self._names)
        features = np.array(self._rows, np.int64).reshape(shape)
        return Trace(self._names, features, np.array(self._actions, np.int64))
