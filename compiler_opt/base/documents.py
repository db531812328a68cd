"""Versioned JSON files, checked against the types that they stand for."""

import json
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Annotated, Any, NamedTuple, TypeVar

import msgspec

from compiler_opt.base.errors import UserError
from compiler_opt.base.files import read_limited, write_atomically

T = TypeVar("T")
# It can be passed to a program, or name a file.
Text = Annotated[str, msgspec.Meta(pattern=r"\A[^\x00]*\Z")]
Count = Annotated[int, msgspec.Meta(ge=0, lt=1 << 62)]


def read_json(path: Path, fix: str, limit_mb: int = 64) -> Any:
    """Parses a JSON file. `fix` tells the user how to get a good one."""
    try:
        data = read_limited(path, limit_mb)
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}. {fix}") from error
    if not data.strip():
        raise UserError(f"{path} is empty. {fix}")
    return parse_json(data, path, fix)


def parse_json(data: bytes, source: Path, fix: str) -> Any:
    try:
        return json.loads(data)
    except (ValueError, RecursionError) as error:
        raise UserError(
            f"{source} is cut short or is not valid JSON ({error}). {fix}"
        ) from error


def _with_whole_numbers(value: Any) -> Any:
    """JSON has one kind of number, so a tool may write 1 as 1.0."""
    if isinstance(value, dict):
        return {key: _with_whole_numbers(each) for key, each in value.items()}
    if isinstance(value, list):
        return list(map(_with_whole_numbers, value))
    is_whole = isinstance(value, float) and value.is_integer() and abs(value) < 1 << 62
    return int(value) if is_whole and str(value) != "-0.0" else value


def typed(document: Any, kind: type[T], source: Path, fix: str) -> T:
    """Refuses a document that is not a `kind`, and names the field at fault."""
    try:
        return msgspec.convert(_with_whole_numbers(document), kind)
    except (msgspec.ValidationError, UnicodeError, RecursionError) as error:
        raise UserError(f"{source} is damaged: {error}. {fix}") from None


class Format(NamedTuple):
    """One of our stored formats, at the version that this release writes."""

    name: str
    version: int
    # By the version that each starts from.
    migrations: Mapping[int, Callable[[dict[str, Any]], None]] = {}

    @property
    def header(self) -> dict[str, Any]:
        return {"format": self.name, "version": self.version}

    def check(self, document: Any, source: Path) -> None:
        """Refuses a document of another format, or of a newer version."""
        if not isinstance(document, dict) or document.get("format") != self.name:
            raise UserError(f"{source} is not a {self.name} file.")
        found = _with_whole_numbers(document.get("version"))
        if type(found) is not int or found < 1:
            raise UserError(f"{source} is damaged: its version is {found!r}.")
        if found > self.version:
            raise UserError(
                f"{source} has format version {found}, and this compiler_opt reads up "
                f"to {self.version}. Upgrade compiler_opt."
            )

    def bring_forward(self, document: Any, source: Path, fix: str) -> None:
        """Checks a document, and changes it to what this release would have written."""
        self.check(document, source)
        try:
            for version in range(int(document["version"]), self.version):
                if version in self.migrations:
                    self.migrations[version](document)
        except (KeyError, TypeError, AttributeError, ValueError) as error:
            raise UserError(f"{source} is damaged: {error!r}. {fix}") from None

    def read(self, path: Path, kind: type[T], fix: str, limit_mb: int = 64) -> T:
        document = read_json(path, fix, limit_mb)
        self.bring_forward(document, path, fix)
        return typed(document, kind, path, fix)

    def write(self, path: Path, content: object, indent: int | None = None) -> None:
        document = {**self.header, **msgspec.to_builtins(content)}
        write_atomically(path, json.dumps(document, indent=indent) + "\n")
