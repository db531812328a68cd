"""A corpus compiled one way: with a policy, or without."""

import functools
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path

from compiler_opt.base.files import digest
from compiler_opt.build.borrowing import shared_functions, undefined_symbols
from compiler_opt.build.compiler import Compiler
from compiler_opt.build.estimate import DynamicTables, dynamic_tables, estimate
from compiler_opt.build.jobs import Episode
from compiler_opt.corpus.corpus import Corpus
from compiler_opt.corpus.links import LinkStep
from compiler_opt.corpus.relink import Linker
from compiler_opt.llvm.process import ToolError
from compiler_opt.llvm.sizes import ObjectSize, measure
from compiler_opt.plugin.library import lld_flags
from compiler_opt.recipe.policy import Policy


class Variant:
    """Keeps its objects in `scratch`."""

    def __init__(
        self, corpus: Corpus, compiler: Compiler, policy: Policy | None, scratch: Path
    ) -> None:
        self.name = "policy" if policy else "baseline"
        self.policy = policy
        self.sizes: dict[str, ObjectSize] = {}
        self._linker = Linker(corpus, compiler.capabilities.clang)
        self._plugin = compiler.plugin
        self._scratch = scratch
        self._objects: dict[str, Path] = {}
        self._commands: dict[str, Sequence[str]] = {}
        self._tables = functools.cache(self._read_tables)

    def add(self, episode: Episode) -> None:
        module = episode.module
        self.sizes[module.name] = episode.size
        self._commands[module.name] = module.command
        self._objects[module.name] = self._scratch / digest(self.name, module.name)
        self._objects[module.name].write_bytes(episode.object_file)

    def object_sum(self, modules: Sequence[str]) -> int:
        return sum(self.sizes[name].text for name in modules)

    def estimate(self, modules: Sequence[str]) -> int:
        sizes = [self.sizes[name] for name in modules]
        return estimate(sizes, list(map(self._tables, modules)))

    def _read_tables(self, module: str) -> DynamicTables:
        return dynamic_tables(
            self._objects[module].read_bytes(), self._commands[module]
        )

    def lost_since(self, baseline: "Variant", modules: Sequence[str]) -> list[str]:
        """The functions that these modules still call, and no longer define."""
        before, now = (
            shared_functions(v.sizes[m] for m in modules) for v in (baseline, self)
        )
        called = undefined_symbols(self._objects[m].read_bytes() for m in modules)
        return sorted((before - now) & called)

    def link(self, step: LinkStep, keep_as: Path | None) -> ObjectSize:
        """The size of the relinked program, or ToolError."""
        with tempfile.TemporaryDirectory(dir=self._scratch) as name:
            folder, flags = Path(name), []
            if step.lto and self.policy:
                if not self._plugin:
                    raise ToolError("LTO needs the plugin; see `compiler-opt doctor`")
                flags = lld_flags(self._plugin.install(self.policy, folder / "plugin"))
            program = self._linker.link(step, self._objects, folder, flags)
            if keep_as:
                keep_as.parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(program, keep_as)
            return measure(program, functions=True)
