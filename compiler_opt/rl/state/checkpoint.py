"""`checkpoint.npz`: all of a run's state in one file (docs/formats.md)."""

import collections
import dataclasses
import io
import itertools
import json
import zipfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from compiler_opt.base.errors import UserError, some_of
from compiler_opt.base.files import check_size, digest, write_atomically
from compiler_opt.corpus.corpus import LARGE_CORPUS, Module
from compiler_opt.recipe.policy import Policy
from compiler_opt.recipe.storage import from_document, to_document
from compiler_opt.rl.data.evaluator import Evaluation
from compiler_opt.rl.data.training_set import TrainingSet
from compiler_opt.stored.formats import CHECKPOINT_FORMAT

_POLICIES = ("policy", "averaged", "best")
_PENDING = ("rounds_ahead", "evaluations_ahead")


@dataclasses.dataclass(frozen=True)
class Identity:
    """What a run may not change when it resumes."""

    # Each module's digest, or one for all of a large corpus.
    modules: Mapping[str, str]
    settings: Mapping[str, str]

    @classmethod
    def of(cls, modules: Sequence[Module], settings: Mapping[str, str]) -> "Identity":
        if len(modules) <= LARGE_CORPUS:
            return cls({module.name: module.digest for module in modules}, settings)
        whole = digest(*sorted(module.name + module.digest for module in modules))
        return cls({f"all {len(modules):,}": whole}, settings)

    def differences(self, now: "Identity") -> list[str]:
        before, after = self.modules, now.modules
        changes = {
            "added": [name for name in after if name not in before],
            "removed": [name for name in before if name not in after],
            "changed": [n for n in after if before.get(n, after[n]) != after[n]],
        }
        found = [
            f"corpus: modules {change}: {some_of(names)}"
            for change, names in changes.items()
            if names
        ]
        return found + [
            f"{name}: was {value}, is now {now.settings.get(name)}"
            for name, value in self.settings.items()
            if now.settings.get(name) != value
        ]


@dataclasses.dataclass(frozen=True)
class PendingWork:
    """Compiles that have begun, and whose results the run has yet to take in."""

    policy: Policy
    policy_version: int
    # The modules of a round. An evaluation has its own.
    modules: Sequence[str] = ()


@dataclasses.dataclass
class State:
    """A run between two rounds. A round's randomness comes from its number."""

    identity: Identity
    held_out: list[str]
    evaluated: list[str]
    # The learner's policy, the running average of its weights, and the best average.
    policy: Policy
    averaged: Policy
    best: Policy
    best_evaluation: Evaluation
    best_round: int = 0
    round: int = 0
    evaluated_round: int = 0
    stale_evaluations: int = 0
    compiles: int = 0
    seconds: float = 0.0
    # The wall time of the rounds, times the workers, and how much of it was used.
    worker_seconds: float = 0.0
    busy_seconds: float = 0.0
    # Modules that no longer train, with the reason.
    set_aside: dict[str, str] = dataclasses.field(default_factory=dict)
    failed_rounds: dict[str, int] = dataclasses.field(default_factory=dict)
    recent_failures: list[bool] = dataclasses.field(default_factory=list)
    # Under a policy lag, oldest first.
    rounds_ahead: list[PendingWork] = dataclasses.field(default_factory=list)
    evaluations_ahead: list[PendingWork] = dataclasses.field(default_factory=list)
    moving_averages: dict[str, float] = dataclasses.field(default_factory=dict)
    # The shared functions that each module last kept, and the learner's variables.
    kept: dict[str, frozenset[int]] = dataclasses.field(default_factory=dict)
    arrays: dict[str, np.ndarray] = dataclasses.field(default_factory=dict)

    def follow(
        self, units: TrainingSet, whole_policy: Callable[[Policy], Policy]
    ) -> None:
        """Goes over to these units, from the modules or links of an earlier part."""
        parts = collections.defaultdict[str, list[str]](list)
        for program in units.builder.plan.lto_programs:
            parts[program.lto_name] += program.modules

        def renamed(names: Sequence[str]) -> list[str]:
            found = (
                [name]
                if name in units.by_name
                else [units.merged_into.get(name, ""), *parts[name]]
                for name in names
            )
            return [
                n for n in dict.fromkeys(itertools.chain(*found)) if n in units.by_name
            ]

        def rescoped(pending: PendingWork) -> PendingWork:
            return PendingWork(
                whole_policy(pending.policy),
                pending.policy_version,
                renamed(pending.modules),
            )

        self.held_out = [name for name in self.held_out if name in units.by_name]
        self.evaluated = units.counted if units.baseline else renamed(self.evaluated)
        self.kept = {n: keys for n, keys in self.kept.items() if n in units.by_name}
        self.rounds_ahead = list(map(rescoped, self.rounds_ahead))
        self.evaluations_ahead = list(map(rescoped, self.evaluations_ahead))
        # They were of sizes that were counted in another way.
        self.moving_averages = {}
        for name in _POLICIES:
            setattr(self, name, whole_policy(getattr(self, name)))


def save_checkpoint(path: Path, state: State) -> None:
    document = {
        **vars(state),
        **{name: to_document(getattr(state, name)) for name in _POLICIES},
        **{
            name: [
                {**vars(pending), "policy": to_document(pending.policy)}
                for pending in getattr(state, name)
            ]
            for name in _PENDING
        },
        **CHECKPOINT_FORMAT.header,
        "identity": vars(state.identity),
        "best_evaluation": dataclasses.asdict(state.best_evaluation),
        "kept": {name: len(keys) for name, keys in state.kept.items()},
        "arrays": list(state.arrays),
    }
    archive = io.BytesIO()
    np.savez(
        archive,
        state=np.frombuffer(json.dumps(document).encode(), np.uint8),
        kept=np.array([key for keys in state.kept.values() for key in keys], np.int64),
        **{f"learner/{name}": array for name, array in state.arrays.items()},
    )
    write_atomically(path, archive.getvalue())


class DamagedCheckpoint(UserError):
    """An older one may still be whole."""


def load_checkpoint(path: Path) -> State:
    try:
        with zipfile.ZipFile(path) as listing:
            check_size(path, sum(part.file_size for part in listing.infolist()), 4096)
        with np.load(path, allow_pickle=False) as archive:
            document = json.loads(archive["state"].tobytes())
            CHECKPOINT_FORMAT.bring_forward(document, path, "Restore it from a copy.")
            return _state_from(document, archive, path)
    except (UserError, PermissionError):
        raise
    except Exception as error:  # zipfile and NumPy have a dozen ways to say so.
        raise DamagedCheckpoint(f"{path} is damaged ({error}).") from None


def _state_from(fields: dict[str, Any], archive: Any, path: Path) -> State:
    for name in _POLICIES:
        fields[name] = from_document(fields[name], path)
    for name in _PENDING:
        fields[name] = [
            {**pending, "policy": from_document(pending["policy"], path)}
            for pending in fields[name]
        ]
    groups = np.split(archive["kept"], np.cumsum([0, *fields["kept"].values()]))[1:]
    fields["kept"] = {
        name: frozenset(keys.tolist())
        for name, keys in zip(fields["kept"], groups, strict=False)
    }
    fields["arrays"] = {name: archive[f"learner/{name}"] for name in fields["arrays"]}
    return msgspec.convert(fields, State)
