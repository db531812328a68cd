"""Reads the configuration that Cargo would use in a folder."""

import os
import re
import tomllib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from compiler_opt.base.errors import UserError

# It holds for every target. No other table has this name, so ours can be appended.
OUR_TABLE = "cfg(not(without_compiler_opt))"


def _configs(folder: Path) -> dict[Path, dict[str, Any]]:
    """The nearest first."""
    home = Path(os.environ.get("CARGO_HOME") or Path.home() / ".cargo")
    places = [*(each / ".cargo" for each in (folder, *folder.parents)), home]
    found = {}
    for path in (
        place / name for place in places for name in ("config", "config.toml")
    ):
        if path.is_file():
            try:
                found[path.resolve()] = tomllib.loads(path.read_text("utf-8-sig"))
            except ValueError as error:
                raise UserError(f"{path} is not valid: {error}. Correct it.") from None
    return found


def _as_list(value: str | list[str]) -> list[str]:
    return value.split() if isinstance(value, str) else value


def targets_of(command: Sequence[str], folder: Path) -> list[str]:
    """Empty for this machine's own."""
    if named := re.findall(r"\0--target[\0=]([^\0]+)", "\0".join(command)):
        return named
    given = [c.get("build", {}).get("target") for c in _configs(folder).values()]
    given.insert(0, os.getenv("CARGO_BUILD_TARGET"))
    return _as_list(next(filter(None, given), []))


def displaced_rustflags(folder: Path) -> list[str]:
    """The user's own, which Cargo would ignore once a table for targets has some."""
    configs = _configs(folder)
    general, specific = list[str](), list[Path]()
    for path, config in reversed(configs.items()):
        general += _as_list(config.get("build", {}).get("rustflags", []))
        tables = config.get("target", {})
        if OUR_TABLE in tables:
            raise UserError(
                f"{path} has flags of ours already. Delete its table "
                f"[target.'{OUR_TABLE}'], and run this again."
            )
        specific += [path] * any("rustflags" in table for table in tables.values())
    if any(flag.startswith("-Clink-arg=-Wl,--load-pass-plugin") for flag in general):
        raise UserError(
            "Cargo's [build] table has flags of ours already. Delete them from its "
            "rustflags, and run this again."
        )
    if general and specific:
        raise UserError(
            f"Cargo has rustflags both in [build] and for a target, in {specific[0]}. "
            "Move those of [build] into the tables of your targets, since ours would "
            "hide them."
        )
    return general
