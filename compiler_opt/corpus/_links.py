"""`links.json`, our addition to a corpus: which modules each program links."""

import collections
import json
from collections.abc import Mapping, Sequence
from pathlib import Path

from compiler_opt._errors import UserError
from compiler_opt._files import check_format, read_json, write_atomically

_FILE = "links.json"
_FORMAT, _VERSION = "compiler_opt links", 1
_FIX = "Make the corpus again, or delete the file to treat it as one program."


def write_programs(root: Path, programs: Mapping[str, Sequence[str]]) -> None:
    links = [{"name": name, "modules": list(m)} for name, m in programs.items()]
    document = {"format": _FORMAT, "version": _VERSION, "programs": links}
    write_atomically(root / _FILE, json.dumps(document, indent=2) + "\n")


def read_programs(root: Path) -> dict[str, tuple[str, ...]]:
    """The programs that each module is linked into."""
    path = root / _FILE
    if not path.exists():
        return {}
    document = read_json(path, _FIX)
    check_format(document, _FORMAT, _VERSION, path)
    programs: dict[str, tuple[str, ...]] = collections.defaultdict(tuple)
    try:
        for program in document["programs"]:
            for module in program["modules"]:
                programs[module] += (str(program["name"]),)
    except (KeyError, TypeError) as error:
        raise UserError(f"{path} is damaged ({error!r}). {_FIX}") from error
    return dict(programs)
