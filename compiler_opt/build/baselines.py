"""The user's cache of each module's size under LLVM's heuristic."""

import json
from pathlib import Path

from compiler_opt.base.files import cache_dir, digest, write_atomically
from compiler_opt.build.compiler import Compiler
from compiler_opt.corpus.corpus import Module
from compiler_opt.llvm.sizes import ObjectSize

# Raise the number when the way that sizes are measured changes.
_CACHE = "baselines-1"


class Baseline:
    def __init__(self, compiler: Compiler, module: Module) -> None:
        tool = "lld" if compiler.uses_lld(module) else "clang"
        # In a large corpus, a module's digest does not cover all of its bytes.
        contents = map(Path.read_bytes, module.files)
        key = digest(
            compiler.capabilities.clang.identity, tool, module.digest, *contents
        )
        self._entry = cache_dir(_CACHE) / key[:2] / key

    def load(self) -> ObjectSize | None:
        try:
            text, exclusive, shared = json.loads(self._entry.read_bytes())
            return ObjectSize(text, exclusive, dict(shared))
        except (OSError, ValueError, TypeError):
            return None

    def store(self, size: ObjectSize) -> None:
        fields = [size.text, size.exclusive, list(size.shared.items())]
        write_atomically(self._entry, json.dumps(fields), sync=False)
