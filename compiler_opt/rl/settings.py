"""The settings of a training run. Each field is a gin binding of `train_eval`."""

import dataclasses
import math
from collections.abc import Sequence
from pathlib import Path

from compiler_opt.base.errors import UserError, check_choice, check_number
from compiler_opt.build.budget import Limits
from compiler_opt.recipe.policy import CODE_PROBLEMS, INLINING, INLINING_PROBLEMS
from compiler_opt.recipe.storage import COLLECT_POLICY_DIR, GREEDY_POLICY_DIR


@dataclasses.dataclass(frozen=True)
class Settings:
    """docs/reference.md describes each of them."""

    problem: str = INLINING
    learner: str = "ppo"
    warmstart_policy_dir: str | None = None
    moves_from: Sequence[str] = ()
    in_compiles: bool | None = None
    seed: int = 0
    # When the run stops.
    num_policy_iterations: int = 3000
    max_minutes: float | None = None
    max_compiles: int | None = None
    patience: int | None = 20
    # What a round collects.
    num_modules: int = 100
    rollouts_per_module: int = 1
    moving_average_decay_rate: float = 0.8
    reward: str = "linked"
    credit: str = "module"
    deploy_policy_name: str = COLLECT_POLICY_DIR
    policy_lag: int = 0
    # How the learner trains on it.
    num_iterations: int = 300
    move_iterations: int = 300
    kl_penalty: float = 0.5
    batch_size: int = 256
    train_sequence_length: int = 16
    microbatch_size: int | None = None
    use_random_network_distillation: bool = False
    # Which policy is kept.
    weight_averaging: float = 0.0
    eval_every: int = 5
    num_eval_modules: int = 64
    held_out_fraction: float = 0.1
    keep_checkpoints: int = 3

    def __post_init__(self) -> None:
        def check(
            name: str, low: float, high: float = float("inf"), **kind: bool
        ) -> None:
            check_number(f"train_eval.{name}", getattr(self, name), low, high, **kind)

        check("seed", 0, 2**32 - 1, whole=True)
        check("num_policy_iterations", 0, whole=True)
        check("keep_checkpoints", 2, whole=True)
        check("policy_lag", 0, 16, whole=True)
        check("num_eval_modules", 2, whole=True)
        for name in ("num_modules", "rollouts_per_module", "eval_every"):
            check(name, 1, whole=True)
        for name in ("num_iterations", "batch_size", "train_sequence_length"):
            check(name, 1, whole=True)
        check("move_iterations", 1, whole=True)
        check("kl_penalty", 0)
        check("moving_average_decay_rate", 0, 1)
        check("weight_averaging", 0, 0.999)
        check("held_out_fraction", 0, 0.9)
        if self.max_minutes is not None:
            check("max_minutes", 0)
        if self.max_compiles is not None:
            check("max_compiles", 10, whole=True)
        for name in ("patience", "microbatch_size"):
            if getattr(self, name) is not None:
                check(name, 1, whole=True)
        name = "use_random_network_distillation"
        check_choice(f"train_eval.{name}", getattr(self, name), True, False)
        check_choice("train_eval.in_compiles", self.in_compiles, True, False, None)
        check_choice("train_eval.reward", self.reward, "linked", "object")
        check_choice("train_eval.credit", self.credit, "module", "move")
        check_choice(
            "train_eval.deploy_policy_name",
            self.deploy_policy_name,
            COLLECT_POLICY_DIR,
            GREEDY_POLICY_DIR,
        )
        check_choice(
            "train_eval.problem", self.problem, *INLINING_PROBLEMS, *CODE_PROBLEMS
        )
        if self.problem in CODE_PROBLEMS and self.rollouts_per_module < 2:
            raise UserError(
                "Copies of a function are compared with each other, so "
                "train_eval.rollouts_per_module must be at least 2."
            )
        if self.credit == "move" and self.rollouts_per_module < 2:
            raise UserError(
                "train_eval.credit='move' compares probes with a greedy compile, so "
                "train_eval.rollouts_per_module must be at least 2. For one rollout, "
                "set train_eval.credit='module'."
            )
        if self.rollouts_per_module > 1 and not self.samples:
            raise UserError(
                "Every rollout of the greedy saved_policy is the same. Set "
                "train_eval.rollouts_per_module=1, or train_eval.deploy_policy_name="
                f"'{COLLECT_POLICY_DIR}'."
            )

    @property
    def samples(self) -> bool:
        return self.deploy_policy_name == COLLECT_POLICY_DIR

    @property
    def limits(self) -> Limits:
        minutes = math.inf if self.max_minutes is None else self.max_minutes
        return Limits(minutes, self.max_compiles or math.inf)

    @property
    def search_folders(self) -> list[Path]:
        """The searches whose moves are rehearsed at the start."""
        given = self.moves_from
        folders = [given] if isinstance(given, str) else given
        return [Path(str(folder)).expanduser() for folder in folders]
