"""`sweep.json`, which ties a folder's kept results to what they were measured on."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path

from compiler_opt.base.console import warn
from compiler_opt.base.errors import UserError
from compiler_opt.rl.sweep.grid import Setting
from compiler_opt.rl.sweep.judge import Subject
from compiler_opt.stored.formats import SWEEP_FORMAT

_FIX = "Choose another --root_dir."


@dataclasses.dataclass(frozen=True)
class _Entry:
    name: str
    subject: str
    # Without it, the results are measured again.
    links: str | None = None

    def is_of(self, subject: Subject) -> bool:
        return self.subject == subject.modules and self.links in (None, subject.links)


@dataclasses.dataclass(frozen=True)
class _Sweep:
    settings: dict[str, _Entry]


def read_settings(file: Path) -> dict[str, _Entry]:
    return SWEEP_FORMAT.read(file, _Sweep, _FIX).settings


def bind_folder(root: Path, subjects: Mapping[Setting, Subject]) -> None:
    file = root / "sweep.json"
    if not file.exists() and any(root.iterdir()):
        raise UserError(f"{root} holds other files, and no sweep. {_FIX}")
    known = read_settings(file) if file.exists() else {}
    is_unrelated = known and not any(
        entry.is_of(subject)
        for entry in known.values()
        for subject in subjects.values()
    )
    has_changed = any(
        s.key in known and not known[s.key].is_of(now) for s, now in subjects.items()
    )
    if is_unrelated or has_changed:
        raise UserError(
            f"{root} holds a sweep of another corpus, other links or flags, or another "
            f"compiler. {_FIX}"
        )
    old_keys = {entry.name: key for key, entry in known.items()}
    for setting, subject in subjects.items():
        if setting.key not in known and setting.name in old_keys:
            warn(
                f"the bindings of '{setting.name}' have changed, so its trials start "
                f"afresh. The earlier ones stay in {root / old_keys[setting.name]}."
            )
        known[setting.key] = _Entry(setting.name, *subject)
    SWEEP_FORMAT.write(file, _Sweep(known), indent=2)
