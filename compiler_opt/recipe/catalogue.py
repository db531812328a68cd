"""The flags and steps that a tuning may name, from catalogue.toml."""

import functools
import re
import tomllib
from pathlib import Path
from typing import Literal

import msgspec

from compiler_opt.base.errors import did_you_mean

LtoKind = Literal["none", "thin", "full"]


class Entry(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    about: str
    targets: str = ""
    llvm: int = 0
    slows: bool = False
    risk: str | None = msgspec.field(name="class", default=None)

    def suits(self, triple: str, llvm_major: int) -> bool:
        return llvm_major >= self.llvm and bool(re.match(self.targets, triple))


class Flag(Entry, frozen=True, kw_only=True):
    stage: Literal["optimizer", "importer", "codegen", "function", "link"]
    lto: tuple[LtoKind, ...] = ("none", "thin", "full")
    group: str | None = None
    after: str | None = None
    needless_with: str | None = None
    unless: str | None = None
    only_if: str = ""
    links_in: str = ""
    late: bool = False
    internal: bool = False
    # False for what no flag of clang's or lld's can do.
    stock: bool = True
    compile: tuple[str, ...] = ()
    link: tuple[str, ...] = ()
    options: tuple[str, ...] = ()
    module_pass: str | None = msgspec.field(name="pass", default=None)
    protects: str | None = None


class Step(Entry, frozen=True, kw_only=True):
    action: str
    weight: float = 1

    @property
    def is_seeded(self) -> bool:
        return self.action.endswith(":")


class Catalogue(msgspec.Struct, frozen=True):
    flags: dict[str, Flag]
    steps: dict[str, Step]
    # What each class risks.
    classes: dict[str, str]
    # A pattern for the start of a triple.
    tested_targets: str
    # Why each of these flags is ignored.
    withdrawn: dict[str, str]


@functools.cache
def catalogue() -> Catalogue:
    with Path(__file__).with_suffix(".toml").open("rb") as file:
        return msgspec.convert(tomllib.load(file), Catalogue)


def flag_named(name: str) -> Flag:
    """Raises ValueError."""
    known = {
        name: flag for name, flag in catalogue().flags.items() if not flag.internal
    }
    if name not in known:
        raise ValueError(
            f"there is no flag '{name}'.{did_you_mean(name, known)}".rstrip(".")
        )
    return known[name]


def kind_of(step: str) -> str:
    """A step less its seed."""
    return step.partition("=")[0]


@functools.lru_cache(maxsize=4096)
def action_of(step: str) -> str:
    """What the plugin is told, for a step as a tuning has it. Raises ValueError."""
    name, equals, seed = step.partition("=")
    if name not in (known := catalogue().steps):
        raise ValueError(
            f"there is no step '{name}'.{did_you_mean(name, known)}".rstrip(".")
        )
    if known[name].is_seeded and not re.fullmatch(r"[0-9]{1,9}", seed):
        raise ValueError(f"'{name}' needs a seed, as in {name}=7")
    if equals and not known[name].is_seeded:
        raise ValueError(f"'{name}' takes no seed")
    return known[name].action + seed
