"""Records what objcopy or strip does to an object."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from compiler_opt.base.files import digest
from compiler_opt.binary.elf import is_elf_object
from compiler_opt.corpus.capture.records import Records
from compiler_opt.toolchain.response_files import expand_response_files


class Edit:
    """Make it before the tool runs, since that may overwrite its input."""

    def __init__(self, records: Records, argv: Sequence[str], cwd: Path) -> None:
        self._records, self._cwd = records, cwd
        self._argv = expand_response_files(argv, cwd, keeps_empty=True)
        files = list(self._files())
        is_of_objects = any(map(_is_object, files))
        self._before = {
            str(file): records.keep(file.read_bytes())
            for file in files
            if is_of_objects
        }

    def _files(self) -> Iterator[Path]:
        for arg in self._argv[1:]:
            for word in {arg, re.sub(r"^.*=|^-o", "", arg)}:
                if os.path.isfile(self._cwd / word):
                    yield Path(os.path.normpath(self._cwd / word))

    def record(self) -> None:
        for file in filter(_is_object, self._files() if self._before else ()):
            if (made := digest(file.read_bytes())) not in self._before.values():
                self._records.add(
                    "earlier",
                    output=str(file),
                    linker=self._argv[0],
                    directory=str(self._cwd),
                    arguments=self._argv[1:],
                    inputs=self._before,
                    whole={},
                    made=made,
                )


def _is_object(file: Path) -> bool:
    with file.open("rb") as opened:
        return is_elf_object(opened.read(64))
