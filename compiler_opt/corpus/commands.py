"""`commands.json`, a corpus's record of the commands that the user's build ran."""

import dataclasses
from pathlib import Path
from typing import Annotated

import msgspec

from compiler_opt.base.documents import Count, Text
from compiler_opt.base.files import cache_dir, digest
from compiler_opt.corpus.links import LINKS_FILE
from compiler_opt.stored.formats import COMMANDS_FORMAT

COMMANDS_FILE = "commands.json"
_FIX = "Capture the build again, or delete the file to do without it."
_Seconds = Annotated[float, msgspec.Meta(ge=0)]


@dataclasses.dataclass(frozen=True)
class Invocation:
    argv: Annotated[tuple[Text, ...], msgspec.Meta(min_length=1)]
    directory: Text
    # Only the variables that clang's driver reads.
    environment: dict[Text, Text] = dataclasses.field(default_factory=dict)


@dataclasses.dataclass(frozen=True)
class Origin:
    """Which invocation made a module or a program, and the CPU time that it took."""

    invocation: Count
    seconds: _Seconds
    source: Text = ""


@dataclasses.dataclass(frozen=True)
class Commands:
    invocations: tuple[Invocation, ...] = ()
    modules: dict[Text, Origin] = dataclasses.field(default_factory=dict)
    # A link that clang did not start is absent.
    programs: dict[Text, Origin] = dataclasses.field(default_factory=dict)
    # If Cargo ran the whole build. Its seconds are wall time.
    cargo: Origin | None = None

    def __post_init__(self) -> None:
        origins = [*self.modules.values(), *self.programs.values(), self.cargo]
        if any(each and each.invocation >= len(self.invocations) for each in origins):
            raise ValueError("it refers to a command that it lacks")


def write_commands(root: Path, commands: Commands) -> None:
    """Call it once the links are written."""
    COMMANDS_FORMAT.write(root / COMMANDS_FILE, commands, indent=1)
    _receipt(root).touch()


def read_commands(root: Path) -> Commands | None:
    path = root / COMMANDS_FILE
    return (
        COMMANDS_FORMAT.read(path, Commands, _FIX, limit_mb=512)
        if path.exists()
        else None
    )


def was_captured_here(root: Path) -> bool:
    """Whether this user's own capture wrote the commands, so that they may run."""
    return _receipt(root).exists()


def _receipt(root: Path) -> Path:
    files = (root / name for name in (COMMANDS_FILE, LINKS_FILE))
    return cache_dir("captures") / digest(*map(Path.read_bytes, files))
