"""`sweep.json`, which ties a folder's kept results to what they were measured on."""

import json
from collections.abc import Mapping
from pathlib import Path

from compiler_opt.base.console import warn
from compiler_opt.base.errors import UserError
from compiler_opt.base.files import Format, read_json, write_atomically
from compiler_opt.rl.sweep.grid import Setting

_FORMAT = Format("compiler_opt sweep", 1)
_FIX = "Choose another --root_dir."


def _read_settings(file: Path) -> dict[str, dict[str, str]]:
    document = read_json(file, _FIX)
    _FORMAT.check(document, file)
    try:
        return {
            key: {"name": str(entry["name"]), "subject": str(entry["subject"])}
            for key, entry in document["settings"].items()
        }
    except (KeyError, TypeError, AttributeError) as error:
        raise UserError(f"{file} is damaged ({error!r}). {_FIX}") from None


def bind_folder(root: Path, subjects: Mapping[Setting, str]) -> None:
    """A subject is a digest of the corpus and the compiler that a setting uses."""
    file = root / "sweep.json"
    if not file.exists() and any(root.iterdir()):
        raise UserError(f"{root} holds other files, and no sweep. {_FIX}")
    known = _read_settings(file) if file.exists() else {}
    before = {key: entry["subject"] for key, entry in known.items()}
    is_unrelated = before and set(before.values()).isdisjoint(subjects.values())
    has_changed = any(before.get(s.key, now) != now for s, now in subjects.items())
    if is_unrelated or has_changed:
        raise UserError(
            f"{root} holds a sweep of another corpus, other flags or another "
            f"compiler. {_FIX}"
        )
    old_keys = {entry["name"]: key for key, entry in known.items()}
    for setting, subject in subjects.items():
        if setting.key not in known and setting.name in old_keys:
            warn(
                f"the bindings of '{setting.name}' have changed, so its trials start "
                f"afresh. The earlier ones stay in {root / old_keys[setting.name]}."
            )
        known[setting.key] = {"name": setting.name, "subject": subject}
    document = {**_FORMAT.header, "settings": known}
    write_atomically(file, json.dumps(document, indent=2) + "\n")
