"""The files of a tuned policy's folder (docs/formats.md)."""

import collections
import dataclasses
import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from compiler_opt.base.errors import UserError
from compiler_opt.base.files import Format, digest, read_json, write_atomically
from compiler_opt.problems.inlining.trials import Result, Rule
from compiler_opt.recipe.policy import Policy
from compiler_opt.recipe.storage import save_policy
from compiler_opt.recipe.tuning import (
    TUNING_FILE,
    Tuning,
    format_rule,
    format_tuning,
    parse_rule,
    read_tuning,
)
from compiler_opt.search.build import Build

_SEARCH_FILE, _MOVES_FILE = "search.json", "moves.jsonl"
_OLD_TUNING_FILE = "tuning.old.txt"
_SEARCH_FORMAT = Format("compiler_opt search", 1)
_MOVES_FORMAT = Format("compiler_opt moves", 1)
_SITES_KEPT = 8  # Of a move's call sites, which are much alike.
_FIX = "Delete it; `tune` then carries on from tuning.txt."


@dataclasses.dataclass
class Search:
    """A search between two rounds."""

    # A digest of the corpus, the policy, the compiler and the seed.
    subject: str
    baseline_bytes: int
    untuned_bytes: int
    policy_bytes: int
    is_estimate: bool
    rounds: int = 0
    compiles: int = 0
    seconds: float = 0
    # The compiles and the size after each round.
    history: list[list[int]] = dataclasses.field(default_factory=list)
    experience: dict[str, list[float]] = dataclasses.field(default_factory=dict)
    # Moves that saved bytes but clashed with a better one, to be tried again first.
    promising: list[str] = dataclasses.field(default_factory=list)
    # Where this search's part of moves.jsonl begins and ends.
    tried_from: int = 0
    tried_to: int = 0
    tuning_digest: str = ""


class TuningFolder:
    def __init__(self, root: Path) -> None:
        self.root = root
        self._moves = root / _MOVES_FILE

    def old_tuning(self) -> Tuning | None:
        if (self.root / TUNING_FILE).exists():
            return read_tuning(self.root / TUNING_FILE)
        if any(not path.name.startswith(".") for path in self.root.iterdir()):
            raise UserError(
                f"{self.root} holds other files, and no {TUNING_FILE}. Name a new "
                "--output_dir, or one that `tune` wrote."
            )
        return None

    def search_to_resume(self, subject: str, tuning: Tuning) -> Search | None:
        """The search, if nothing has changed since it wrote `tuning`."""
        path = self.root / _SEARCH_FILE
        if not path.exists():
            return None
        fields = read_json(path, _FIX)
        _SEARCH_FORMAT.check(fields, path)
        del fields["format"], fields["version"]
        try:
            search = Search(**fields)
        except TypeError as error:
            raise UserError(f"{path} is damaged ({error}). {_FIX}") from None
        same = (search.subject, search.tuning_digest) == (
            subject,
            digest(format_tuning(tuning)),
        )
        if not (
            same
            and self._moves.exists()
            and 0 < search.tried_to <= self._moves.stat().st_size
        ):
            return None
        os.truncate(self._moves, search.tried_to)  # Drops an unfinished round.
        return search

    def save(self, policy: Policy, tuning: Tuning, search: Search) -> None:
        text = format_tuning(tuning)
        write_atomically(self.root / TUNING_FILE, text)
        save_policy(policy, self.root)
        search.tuning_digest = digest(text)
        document = _SEARCH_FORMAT.header
        write_atomically(
            self.root / _SEARCH_FILE, json.dumps(document | vars(search)) + "\n"
        )

    def set_aside(self, tuning: Tuning) -> Path:
        write_atomically(self.root / _OLD_TUNING_FILE, format_tuning(tuning))
        return self.root / _OLD_TUNING_FILE

    def begin_moves(self, features: Sequence[str]) -> int:
        """Starts a search's part of the file. Returns the offset of its end."""
        if self._moves.exists():  # A killed search may have left half a line.
            os.truncate(self._moves, self._moves.read_bytes().rfind(b"\n") + 1)
        return self._append([{**_MOVES_FORMAT.header, "features": features}])

    def add_moves(
        self, base: Build, results: Sequence[Result], measured: bool = True
    ) -> int:
        def record(result: Result) -> dict[str, Any]:
            moves = [
                {
                    "rule": format_rule(*move.rule),
                    "situation": move.situation,
                    "calls": len(move.sites),
                    "features": [
                        base.episodes[site.module].trace.features[site.row].tolist()
                        for site in move.sites[:_SITES_KEPT]
                    ],
                }
                for move in result.moves
            ]
            saved = round(result.saved_bytes, 1) if measured else None
            return {"saved_bytes": saved, "moves": moves}

        return self._append(list(map(record, results)))

    def _append(self, records: Sequence[dict[str, Any]]) -> int:
        with self._moves.open("ab") as file:
            for record in records:
                file.write(json.dumps(record, separators=(",", ":")).encode() + b"\n")
            return file.tell()

    def tried(self, search: Search) -> dict[Rule, set[int]]:
        situations = collections.defaultdict(set)
        with self._moves.open("rb") as file:
            file.seek(search.tried_from)
            try:
                for move in (
                    move for line in file for move in json.loads(line)["moves"]
                ):
                    situations[parse_rule(move["rule"])].add(move["situation"])
            except (ValueError, KeyError, TypeError) as error:
                raise UserError(
                    f"{self._moves} is damaged ({error!r}). {_FIX}"
                ) from None
        return dict(situations)
