"""A recipe's folder: `policy.json`, and perhaps a `tuning.txt`."""

import itertools
import os
from pathlib import Path

from compiler_opt.base.console import warn
from compiler_opt.base.files import write_atomically
from compiler_opt.recipe.recipe import Recipe
from compiler_opt.recipe.storage import BUILTIN, find_policy, read_policy, save_policy
from compiler_opt.recipe.tuning import TUNING_FILE, format_tuning, read_tuning


def load_recipe(location: str | Path) -> Recipe:
    """Reads a saved policy's folder, a run's folder, a policy's file, or 'builtin'."""
    file, given = find_policy(location), Path(location).expanduser()
    tuning = file.with_name(TUNING_FILE)
    applies = file != given and os.path.lexists(tuning)
    folders = {file.parent, given} if location != BUILTIN else ()
    for path in sorted(p for f in folders if f.is_dir() for p in f.iterdir()):
        if not path.name.lower().startswith(TUNING_FILE) or applies:
            continue
        fix = (
            f"name the folder {file.parent}"
            if path == tuning
            else f"move it to {tuning}"
        )
        warn(f"the tuning {path} is not applied. To apply it, {fix}.")
    return Recipe(read_policy(file), read_tuning(tuning) if applies else None)


def save_recipe(recipe: Recipe, folder: Path) -> None:
    assert recipe.policy
    if recipe.tuning:
        write_atomically(folder / TUNING_FILE, format_tuning(recipe.tuning))
    save_policy(recipe.policy, folder)


def keep_copy(text: bytes, folder: Path) -> Path:
    """Keeps a tuning that is about to be replaced, and every earlier such copy."""
    for number in itertools.count(1):
        copy = folder / f"tuning.old{f'-{number}' if number > 1 else ''}.txt"
        if not copy.exists():
            write_atomically(copy, text)
        if copy.read_bytes() == text:
            break
    return copy


def set_tuning_aside(folder: Path) -> None:
    """For a run's policy folder, whose policy is about to be replaced."""
    if (path := folder / TUNING_FILE).exists():
        copy = keep_copy(path.read_bytes(), folder.parent)
        path.unlink()
        warn(f"{path} was for an earlier policy, and is set aside as {copy}.")
