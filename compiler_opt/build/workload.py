"""From a command's flags and gin bindings to a corpus and its compiler."""

import contextlib
import dataclasses
import functools
import os
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

import gin

from compiler_opt.base.command import available_cores
from compiler_opt.base.console import note, warn
from compiler_opt.base.errors import UserError, counted
from compiler_opt.build.cache import ResultCache
from compiler_opt.build.collector import Collector
from compiler_opt.build.compiler import Compiler
from compiler_opt.build.pool import local_pool
from compiler_opt.build.resources import Resources
from compiler_opt.corpus.examples import example_corpus
from compiler_opt.corpus.flag_edits import FlagEdits
from compiler_opt.corpus.loading import load_corpus
from compiler_opt.corpus.selection import Selection, select
from compiler_opt.plugin.library import Plugin, PluginUnavailable, plugin_for
from compiler_opt.toolchain.clang import Clang
from compiler_opt.toolchain.probe import choose_clang


@gin.configurable("_toolchain")
def _tool_paths(
    clang_path: str | None = None,
    llvm_size_path: str | None = None,
    launcher_path: str | None = None,
) -> tuple[str | None, ...]:
    """common.gin binds each argument to the macro of the same name."""
    paths = {
        "clang_path": clang_path,
        "llvm_size_path": llvm_size_path,
        "launcher_path": launcher_path,
    }
    found = []
    for macro, path in paths.items():
        program = path and shutil.which(os.path.expanduser(str(path)))
        if path and not program:
            raise UserError(
                f"The gin macro {macro} is {path!r}, and there is no such program. "
                "Correct it, or set it to None."
            )
        found.append(str(Path(program).absolute()) if program else None)
    return tuple(found)


@dataclasses.dataclass(frozen=True)
class Workload:
    """What to compile and how, by the user's flags and the gin bindings so far."""

    data_paths: Sequence[Path] = ()
    programs: Sequence[str] = ()
    clang: str | None = None
    route: str = "auto"
    resources: Resources = dataclasses.field(default_factory=Resources)
    dask_scheduler: str | None = None
    # Whether a corpus's command lines may load plugins and write files.
    is_trusted: bool = False
    edits: FlagEdits = dataclasses.field(default_factory=FlagEdits.from_gin)
    tool_paths: tuple[str | None, ...] = dataclasses.field(default_factory=_tool_paths)

    @property
    def num_workers(self) -> int:
        return self.resources.num_workers or available_cores()

    @contextlib.contextmanager
    def collector(self, compiler: Compiler) -> Iterator[Collector]:
        if self.dask_scheduler:
            try:
                from compiler_opt.build.dask_pool import dask_pool
            except ImportError as error:
                raise UserError(
                    f"--dask_scheduler needs Dask ({error}). Install compiler_opt with "
                    "its extra, as in: pip install '.[dask]'"
                ) from None
            pool = dask_pool(compiler, self.dask_scheduler, self.resources)
        else:
            pool = local_pool(compiler, self.num_workers)
        cache = ResultCache()
        try:
            with pool as started:
                yield Collector(compiler, started, cache)
        finally:
            cache.trim()

    def open(self) -> tuple[Selection, Compiler]:
        """The corpora, or else the examples, and a clang to suit them."""
        return self._opened

    @functools.cached_property
    def _opened(self) -> tuple[Selection, Compiler]:
        configured_clang, llvm_size, launcher = self.tool_paths
        clang_name, edits = self.clang or configured_clang, self.edits
        if self.data_paths:
            corpora = [
                load_corpus(path, edits, self.is_trusted) for path in self.data_paths
            ]
            corpus = select(corpora, self.programs)
            capabilities = choose_clang(clang_name, corpus.llvm_major)
        else:
            capabilities = choose_clang(clang_name)
            examples = example_corpus(capabilities.clang, self.num_workers)
            corpus = select([load_corpus(examples, edits, True)], self.programs)
        clang = capabilities.clang
        source = corpus if self.data_paths else "the examples"
        note(f"Corpus: {counted(len(corpus.modules), 'module')} in {source}")
        plugin = self._plugin(clang)
        note(f"Compiler: {clang}, through the {'plugin' if plugin else 'channel'}")
        if corpus.llvm_major not in (None, clang.major):
            warn(
                f"the corpus comes from LLVM {corpus.llvm_major}. Sizes may differ "
                f"from your build's unless you use clang-{corpus.llvm_major}."
            )
        if formats := corpus.unreadable_formats(clang.target):
            warn(
                f"this is built as {formats}, and we read only ELF and WebAssembly. A "
                "size is the sum of the objects, and says little about their link."
            )
        llvm_size = llvm_size or clang.tool("llvm-size")
        seconds, memory = (
            self.resources.compile_seconds,
            self.resources.compile_memory_gb,
        )
        return corpus, Compiler(
            capabilities, seconds, launcher, llvm_size, plugin, memory
        )

    def _plugin(self, clang: Clang) -> Plugin | None:
        if self.route == "channel":
            return None
        try:
            return plugin_for(clang)
        except PluginUnavailable as problem:
            if self.route == "plugin":
                raise
            warn(f"using the interactive channel, which is slower. {problem}")
            return None
