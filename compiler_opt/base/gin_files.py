"""Reads gin files from any folder, and explains what is wrong with a bad one."""

import argparse
import contextlib
import inspect
import io
import re
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

import gin
from gin import config as gin_internals

from compiler_opt.base.command import add_logging_flags
from compiler_opt.base.console import warn
from compiler_opt.base.errors import UserError, did_you_mean
from compiler_opt.base.files import PACKAGE_DIR

_COMMON = PACKAGE_DIR / "rl/inlining/gin_configs/common.gin"
# A wheel holds the configs inside the package, and a checkout beside it.
_SHIPPED_DIRS = (PACKAGE_DIR / "gin_configs", PACKAGE_DIR.parent / "gin_configs")
_OUR_WIRING = re.compile(
    r"^import compiler_opt\..*\n|^# Parameters for _toolchain:\n(.+\n)+\n?",
    re.MULTILINE,
)


def add_gin_flags(parser: argparse.ArgumentParser) -> None:
    add_logging_flags(parser)
    parser.add_argument(
        "--gin_files",
        action="append",
        default=[],
        metavar="FILE",
        help="a gin file of yours, or a shipped one by name; may be repeated",
    )
    parser.add_argument(
        "--gin_bindings",
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="overrides the gin files; may be repeated",
    )


def locate(name: str, *first: Path) -> Path | None:
    """A path that a gin file names: the user's own, or else one that we ship."""
    wanted = Path(name).expanduser()
    for folder in (Path(), *first, *_SHIPPED_DIRS, PACKAGE_DIR, PACKAGE_DIR.parent):
        if (folder / wanted).exists():
            return folder / wanted
    return None


class _Files:
    """Opens gin files for gin, which then also finds includes beside their file."""

    def __init__(self) -> None:
        self._open: list[Path] = []

    @contextlib.contextmanager
    def open(self, name: str) -> Iterator[io.StringIO]:
        path = locate(name, *(including.parent for including in self._open[-1:]))
        if path is None or path.is_dir():
            shipped = [p.name for d in _SHIPPED_DIRS for p in sorted(d.glob("*.gin"))]
            raise UserError(
                f"There is no gin file '{name}'.{did_you_mean(name, shipped)} "
                f"The shipped ones are {', '.join(shipped)}."
            )
        if path.resolve() in self._open:
            raise UserError(f"The gin file {path} includes itself.")
        try:
            text = io.StringIO(path.read_text("utf-8-sig") + "\n")
        except UnicodeError:
            raise UserError(f"The gin file {path} is not UTF-8 text.") from None
        text.name = str(path)
        self._open.append(path.resolve())
        try:
            yield text
        finally:
            self._open.pop()


def parse_gin(files: Sequence[str], bindings: Sequence[str]) -> None:
    """Parses common.gin, then `files`, then `bindings`."""
    # Importing gin.tf adds a reader, so ours goes ahead of any that are there.
    reader = (_Files().open, lambda name: True)
    gin_internals._FILE_READERS.insert(0, reader)
    try:
        for name in (str(_COMMON), *files):
            with _explained(f"The gin file {name}"):
                gin.parse_config_file(name)
        for binding in bindings:
            with _explained(f"--gin_bindings={binding}"):
                gin.parse_config(binding)
    finally:
        gin_internals._FILE_READERS.remove(reader)
    _check_macros()


def for_keeping(config: str) -> str:
    """gin's own listing, less the private names that every command sets up anyway."""
    return _OUR_WIRING.sub("", config).lstrip()


@contextlib.contextmanager
def _explained(source: str) -> Iterator[None]:
    try:
        # gin prints a hint of its own when an import fails.
        with contextlib.redirect_stdout(io.StringIO()):
            yield
    except UserError as error:
        raise UserError(str(error)) from None
    except Exception as error:  # A gin file's imports can raise anything.
        cause, _, place = str(error).strip().partition("\n")
        lines = [f"{source} is not valid: {cause}{_hint(str(error), error)}", place]
        raise UserError("\n".join(filter(None, lines))) from None


def _hint(message: str, error: Exception) -> str:
    if isinstance(error, SyntaxError):
        return " A string needs quotes of its own, as in \"clang_path='clang-22'\"."
    if match := re.search(r"'(.+?)' doesn't have a parameter named '(\w+)'", message):
        return _owner_hint(match[2]) or _nearest(match[2], _parameters(match[1]))
    if match := re.search(
        r"No configurable matching (?:reference )?'@?(.+?)'", message
    ):
        name = match[1].removesuffix("()")
        parts = name.count(".") + 1
        known = (selector for selector, _ in gin_internals._REGISTRY.items())
        return _nearest(name, {".".join(s.split(".")[-parts:]) for s in known})
    return ""


def _nearest(name: str, known: Collection[str]) -> str:
    """Or else the shortest that it may abbreviate, as `lr` does `learning_rate`."""
    letters = re.compile(".*".join(map(re.escape, name)), re.IGNORECASE)
    longer = sorted(filter(letters.match, known), key=lambda each: (len(each), each))
    return did_you_mean(name, known) or (
        f" Did you mean '{longer[0]}'?" if longer else ""
    )


def _owner_hint(parameter: str) -> str:
    """Names the configurables that the gin files give this parameter."""
    owners = [
        f"'{selector.rpartition('.')[2]}.{parameter}'"
        for (_, selector), parameters in gin_internals._CONFIG.items()
        if parameter in parameters
    ]
    return f" Did you mean {' or '.join(owners)}?" if owners else ""


def _parameters(selector: str) -> list[str]:
    configurable = gin_internals._REGISTRY.get_match(selector.rpartition("/")[2])
    names = inspect.signature(configurable.wrapped).parameters
    return [name for name in names if name not in (configurable.denylist or ())]


def _check_macros() -> None:
    """gin takes any name for a macro, so a misspelt one would do nothing."""
    config = gin_internals._CONFIG
    defined = {scope for scope, selector in config if selector == "gin.macro"}
    used = {
        "/".join(reference.scopes)
        for reference in gin_internals.iterate_references(config)
        if reference.configurable.selector == "gin.macro"
    }
    for name in sorted(used - defined):
        raise UserError(
            f"The gin macro %{name} is not set.{did_you_mean(name, defined)}"
        )
    for name in sorted(defined - used):
        if hint := _owner_hint(name) or did_you_mean(name, used):
            raise UserError(f"Nothing uses the gin macro '{name}'.{hint}")
        warn(f"nothing uses the gin macro '{name}'. Did it lack 'train_eval.'?")


@contextlib.contextmanager
def blaming_gin(task: str) -> Iterator[None]:
    """Reports a library's complaint about its bindings as the user's to fix."""
    try:
        yield
    except UserError:
        raise
    except Exception as error:
        # TensorFlow puts a traceback of its own before the cause.
        cause = re.split(r"\n    (?=\w+Error: )", str(error))[-1].strip()
        raise UserError(f"Cannot {task} with these gin bindings: {cause}") from None
