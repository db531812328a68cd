"""The settings of the training loop, named as their `train_eval` bindings."""

import dataclasses

from compiler_opt.base.errors import UserError, check_choice, check_number
from compiler_opt.recipe.policy import CODE_PROBLEMS, INLINING, INLINING_PROBLEMS
from compiler_opt.recipe.storage import COLLECT_POLICY_DIR, GREEDY_POLICY_DIR


@dataclasses.dataclass(frozen=True)
class Settings:
    seed: int
    num_policy_iterations: int
    max_minutes: float | None
    max_compiles: int | None
    patience: int | None
    num_modules: int
    rollouts_per_module: int
    moving_average_decay_rate: float
    reward: str
    credit: str
    deploy_policy_name: str
    weight_averaging: float
    eval_every: int
    num_eval_modules: int
    held_out_fraction: float
    policy_lag: int = 0
    keep_checkpoints: int = 3
    problem: str = INLINING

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
        check("moving_average_decay_rate", 0, 1)
        check("weight_averaging", 0, 0.999)
        check("held_out_fraction", 0, 0.9)
        if self.max_minutes is not None:
            check("max_minutes", 0)
        if self.max_compiles is not None:
            check("max_compiles", 10, whole=True)
        if self.patience is not None:
            check("patience", 1, whole=True)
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
