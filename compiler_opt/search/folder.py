"""The files of a tuned policy's folder (docs/formats.md)."""

import collections
import dataclasses
import json
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Annotated, Any

import msgspec

from compiler_opt.base.console import note
from compiler_opt.base.documents import Count, parse_json, typed
from compiler_opt.base.errors import UserError
from compiler_opt.base.files import digest
from compiler_opt.build.built import Built
from compiler_opt.build.comparison import Comparison, Offer
from compiler_opt.problems.inlining.move_file import MOVES_FILE
from compiler_opt.problems.inlining.trials import Result, Rule
from compiler_opt.recipe.folder import keep_copy, save_recipe
from compiler_opt.recipe.policy import Policy
from compiler_opt.recipe.recipe import Recipe
from compiler_opt.recipe.storage import (
    BUILTIN,
    POLICY_FILE,
    load_policy,
    policy_hash,
    read_policy,
    written_hash,
)
from compiler_opt.recipe.tuning import (
    TUNING_FILE,
    Tuning,
    format_rule,
    format_tuning,
    parse_rule,
    read_tuning,
)
from compiler_opt.stored.formats import MOVES_FORMAT, SEARCH_FORMAT

CORPUS_DIR = "corpus"
_SEARCH_FILE = "search.json"
_SITES_KEPT = 8  # Of a move's call sites, which are much alike.
_Tally = Annotated[
    list[Annotated[float, msgspec.Meta(ge=0)]], msgspec.Meta(min_length=2, max_length=2)
]
_FIX = "Delete it; the search then carries on from tuning.txt."
_LEVERS = {
    "earlier": "an earlier tuning",
    "compilers": "clang for GCC",
    "policy": "the policy",
    "flags": "stock flags",
    "own flags": "the plugin's flags",
    "printf": "an integer printf",
    "inlining": "inlining",
    "speed": "less hot code",
}


@dataclasses.dataclass
class Search:
    """A search between two rounds."""

    # A digest of the modules, the policy, the compiler and the seed.
    subject: str
    # These three are of `text`. The policy alone has no size if it fails to build.
    baseline_bytes: Count
    untuned_bytes: Count | None
    policy_bytes: Count
    is_estimate: bool
    # A digest of the links. Without it, the sizes must be measured again.
    links: str | None = None
    # These three are of text + data.
    baseline_flash_bytes: Count | None = None
    untuned_flash_bytes: Count | None = None
    policy_flash_bytes: Count | None = None
    rounds: Count = 0
    compiles: Count = 0
    seconds: float = 0
    # The compiles and the `text` size after each round.
    history: list[tuple[Count, Count]] = dataclasses.field(default_factory=list)
    experience: dict[str, _Tally] = dataclasses.field(default_factory=dict)
    # Moves that saved bytes but clashed with a better one, to be tried again first.
    promising: list[str] = dataclasses.field(default_factory=list)
    # Where this search's part of moves.jsonl begins and ends.
    tried_from: Count = 0
    tried_to: Count = 0
    tuning_digest: str = ""
    # The seconds and the text + data after each round.
    curve: list[tuple[float, Count]] = dataclasses.field(default_factory=list)
    # By lever: the bytes saved, less the steps'; the budget spent; and the latest rate.
    saved: dict[str, int] = dataclasses.field(default_factory=dict)
    spent: dict[str, float] = dataclasses.field(default_factory=dict)
    rates: dict[str, float] = dataclasses.field(default_factory=dict)
    # What each class that is not allowed would save, or None if it does not build.
    withheld: dict[str, int | None] = dataclasses.field(default_factory=dict)
    # What has crashed the compiler or failed the check.
    banned: list[str] = dataclasses.field(default_factory=list)
    tried_flags: list[str] = dataclasses.field(default_factory=list)
    # For a GCC build: the files tried with GCC again, and its size with -flto.
    tried_files: list[str] = dataclasses.field(default_factory=list)
    gcc_lto_bytes: Count | None = None
    step_rounds: Count = 0
    step_results: dict[str, _Tally] = dataclasses.field(default_factory=dict)
    attempts: dict[str, tuple[Count, Count]] = dataclasses.field(default_factory=dict)
    # The size of the last build that was cut into shards.
    sharded_bytes: Count = 0
    # With a benchmark, in percent: what it loses in instructions or in its own cost,
    # what it loses in time and the noise in that, and the code that it reaches.
    slowdown: float | None = None
    wall_time: tuple[float, float] | None = None
    reached: float | None = None
    offers: list[Offer] = dataclasses.field(default_factory=list)
    # The digest of the tuning whose size a rebuild from source has confirmed.
    confirmed: str = ""

    @property
    def saving(self) -> Comparison:
        flash = self.baseline_flash_bytes, self.policy_flash_bytes
        return Comparison(self.baseline_bytes, self.policy_bytes, *flash)

    @property
    def shares(self) -> dict[str, int]:
        """The bytes that each lever saved, by its name for users."""
        shares = {_LEVERS[n]: self.saved[n] for n in _LEVERS if n in self.saved}
        return shares | {"steps": self.saving.saved_bytes - sum(shares.values())}


def read_search(root: Path) -> Search | None:
    path = root / _SEARCH_FILE
    return SEARCH_FORMAT.read(path, Search, _FIX) if path.exists() else None


@dataclasses.dataclass(frozen=True)
class _TriedMove:
    rule: str
    situation: int


@dataclasses.dataclass(frozen=True)
class _Tried:
    moves: list[_TriedMove]


class TuningFolder:
    def __init__(self, root: Path) -> None:
        self.root = root
        self._moves = root / MOVES_FILE

    def old_tuning(self) -> Tuning | None:
        if (self.root / TUNING_FILE).exists():
            return read_tuning(self.root / TUNING_FILE)
        if {path.name for path in self.root.glob("[!.]*")} - {CORPUS_DIR}:
            raise UserError(
                f"{self.root} holds other files, and no {TUNING_FILE}. Name a new "
                "--output_dir, or one that a search wrote."
            )
        return None

    def policy_within(self, given: Policy) -> Policy | None:
        """The folder's policy, if each of its networks is one of `given`'s.

        `builtin` changes between releases, and so stands for whatever the folder has.
        """
        if not (path := self.root / POLICY_FILE).exists():
            return None
        held = read_policy(path)
        if policy_hash(given) == policy_hash(load_policy(BUILTIN)):
            return held
        ours, theirs = (
            {(name, policy_hash(network)) for name, network in policy.networks.items()}
            for policy in (held, given)
        )
        return held if ours <= theirs else None

    def search_to_resume(
        self, subject_with: Callable[[str], str], links: str, tuning: Tuning
    ) -> Search | None:
        """The search, if nothing has changed since it wrote `tuning`.

        `subject_with` gives the present subject, for the hash of a policy.
        """
        policy = self.root / POLICY_FILE
        if not (policy.exists() and (search := read_search(self.root))):
            return None
        _parsed_rules(search.promising, self.root / _SEARCH_FILE)
        # The text as it was written, and as it is after an editor has saved it.
        digests = (
            digest((self.root / TUNING_FILE).read_bytes()),
            digest(format_tuning(tuning)),
        )
        if not (
            search.subject == subject_with(written_hash(policy))
            and search.links in (links, None)
            and search.tuning_digest in digests
            and self._moves.exists()
            and 0 < search.tried_to <= self._moves.stat().st_size
        ):
            return None
        os.truncate(self._moves, search.tried_to)  # Drops an unfinished round.
        return search

    def save(self, recipe: Recipe, search: Search) -> None:
        save_recipe(recipe, self.root)
        search.tuning_digest = digest(format_tuning(recipe.tuning or Tuning()))
        SEARCH_FORMAT.write(self.root / _SEARCH_FILE, search)

    def keep_tuning_unless(self, text: str) -> None:
        """Keeps a copy of the folder's tuning, if `text` differs from it."""
        if (
            path := self.root / TUNING_FILE
        ).exists() and path.read_bytes() != os.fsencode(text):
            note(
                "The earlier tuning is kept as "
                f"{keep_copy(path.read_bytes(), self.root)}."
            )

    def begin_moves(self, features: Sequence[str]) -> int:
        """Starts a search's part of the file. Returns the offset of its end."""
        if self._moves.exists():  # A killed search may have left half a line.
            os.truncate(self._moves, self._moves.read_bytes().rfind(b"\n") + 1)
        return self._append([{**MOVES_FORMAT.header, "features": features}])

    def add_moves(
        self, base: Built, results: Sequence[Result], measured: bool = True
    ) -> int:
        def record(result: Result) -> dict[str, Any]:
            moves = [
                {
                    "rule": format_rule(*move.rule),
                    "situation": move.situation,
                    "calls": len(move.sites),
                    "features": [
                        base.recorded[site.module].trace.features[site.row].tolist()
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
            lines = [parse_json(line, self._moves, _FIX) for line in file]
        moves = [
            m
            for line in typed(lines, list[_Tried], self._moves, _FIX)
            for m in line.moves
        ]
        rules = _parsed_rules([move.rule for move in moves], self._moves)
        for rule, move in zip(rules, moves, strict=True):
            situations[rule].add(move.situation)
        return dict(situations)


def _parsed_rules(lines: Sequence[str], source: Path) -> list[Rule]:
    try:
        return list(map(parse_rule, lines))
    except ValueError as error:
        raise UserError(f"{source} is damaged: {error}. {_FIX}") from None
