"""`train_eval`, apart from train_locally.py so that `python -m` defines it once."""

import dataclasses
from collections.abc import Callable, Sequence
from pathlib import Path

import gin

from compiler_opt.base.console import note
from compiler_opt.base.errors import UserError, check_choice
from compiler_opt.build.workload import Workload
from compiler_opt.problems.known import problem_named
from compiler_opt.recipe.folder import load_recipe
from compiler_opt.recipe.policy import INLINING, LINK_INLINING, NO_NETWORKS, Policy
from compiler_opt.recipe.recipe import ForeignModel, Recipe
from compiler_opt.recipe.storage import COLLECT_POLICY_DIR
from compiler_opt.rl.learner import Learner
from compiler_opt.rl.loop import train
from compiler_opt.rl.settings import Settings
from compiler_opt.rl.state.run_directory import TENSORBOARD_DIR
from compiler_opt.rl.tf.saved_model import find_saved_model

# The examples are a demonstration, which should end in a few minutes on 2 cores.
_EXAMPLE_COMPILES = 600
_LEARNERS_OF = {
    INLINING: ["ppo", "dqn", "es", "rehearsal"],
    LINK_INLINING: ["ppo", "rehearsal"],
}


@gin.configurable(
    module="compiler_opt.rl.train_locally",
    denylist=["workload", "root_dir", "only_check"],
)
def train_eval(
    workload: Workload,
    root_dir: Path,
    *,
    only_check: bool = False,
    problem: str = INLINING,
    learner: str = "ppo",
    warmstart_policy_dir: str | None = None,
    moves_from: Sequence[str] = (),
    seed: int = 0,
    num_policy_iterations: int = 3000,
    max_minutes: float | None = None,
    max_compiles: int | None = None,
    patience: int | None = 20,
    num_modules: int = 100,
    rollouts_per_module: int = 1,
    moving_average_decay_rate: float = 0.8,
    reward: str = "linked",
    credit: str = "module",
    deploy_policy_name: str = COLLECT_POLICY_DIR,
    num_iterations: int = 300,
    batch_size: int = 256,
    train_sequence_length: int = 16,
    microbatch_size: int | None = None,
    use_random_network_distillation: bool = False,
    weight_averaging: float = 0.0,
    eval_every: int = 5,
    num_eval_modules: int = 64,
    held_out_fraction: float = 0.1,
    policy_lag: int = 0,
    keep_checkpoints: int = 3,
) -> None:
    """Trains a policy. docs/reference.md describes each binding."""
    # Imported here, so that workers stay light.
    from compiler_opt.rl.tf.dqn import DqnLearner
    from compiler_opt.rl.tf.es import EsLearner
    from compiler_opt.rl.tf.network_learner import LearnerSettings
    from compiler_opt.rl.tf.ppo import PpoLearner
    from compiler_opt.rl.tf.rehearsal_learner import RehearsalLearner

    learners: dict[str, Callable[..., Learner]] = {
        "ppo": PpoLearner,
        "dqn": DqnLearner,
        "es": EsLearner,
        "rehearsal": RehearsalLearner,
    }
    check_choice("train_eval.learner", learner, *learners)
    if not workload.data_paths and max_compiles is None and max_minutes is None:
        max_compiles = _EXAMPLE_COMPILES
        note(f"Training on the examples, for {max_compiles:,} compiles.")
    settings = Settings(
        seed=seed,
        num_policy_iterations=num_policy_iterations,
        max_minutes=max_minutes,
        max_compiles=max_compiles,
        patience=patience,
        num_modules=num_modules,
        rollouts_per_module=rollouts_per_module,
        moving_average_decay_rate=moving_average_decay_rate,
        reward=reward,
        credit=credit,
        deploy_policy_name=deploy_policy_name,
        weight_averaging=weight_averaging,
        eval_every=eval_every,
        num_eval_modules=num_eval_modules,
        held_out_fraction=held_out_fraction,
        policy_lag=policy_lag,
        keep_checkpoints=keep_checkpoints,
        problem=problem,
    )
    if learner not in _LEARNERS_OF.get(problem, ["ppo"]):
        raise UserError(
            f"train_eval.learner='{learner}' cannot learn {problem}. Use 'ppo'."
        )
    folders = [moves_from] if isinstance(moves_from, str) else moves_from
    learner_settings = LearnerSettings(
        seed=seed,
        num_iterations=num_iterations,
        batch_size=batch_size,
        train_sequence_length=train_sequence_length,
        microbatch_size=microbatch_size,
        use_random_network_distillation=use_random_network_distillation,
        moves_from=[Path(str(folder)).expanduser() for folder in folders],
    )
    teacher, fixed = _warm_start(warmstart_policy_dir, problem)
    corpus, compiler = workload.open()
    compiler.check_recipe(Recipe(fixed if fixed.networks else None))
    chosen = problem_named(problem, compiler.capabilities.clang)
    agent = learners[learner](
        dataclasses.replace(learner_settings, problem=chosen),
        chosen.features(compiler),
        teacher,
        root_dir / TENSORBOARD_DIR / "agent",
    )
    if only_check:
        agent.explorer(settings, corpus, compiler)
        return
    with workload.collector(compiler) as collector:
        train(corpus, collector, agent, settings, root_dir, fixed)


def _warm_start(
    location: str | None, problem: str
) -> tuple[Policy | ForeignModel | None, Policy]:
    """What teaches the new network, and the networks that stay beside it."""
    if not location:
        return None, NO_NETWORKS
    if model := find_saved_model(str(location)):
        if problem != INLINING:
            raise UserError(f"A SavedModel can start inlining, but not {problem}.")
        return model, NO_NETWORKS
    recipe = load_recipe(str(location))
    assert recipe.policy
    if recipe.tuning:
        note("The warm start takes the network alone, without its tuning.")
    rest = recipe.policy.without(problem)
    if rest.networks:
        # What `ppo_nn_agent.gin` trains must work through the channel and in LLVM.
        fate = "left out" if problem == INLINING else "kept as they are"
        note(f"Of the warm start, these are {fate}: {', '.join(rest.networks)}.")
    teacher = recipe.policy.networks.get(problem)
    return teacher, NO_NETWORKS if problem == INLINING else rest
