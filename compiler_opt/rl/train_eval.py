"""`train_eval`, apart from train_locally.py so that `python -m` defines it once."""

import dataclasses
from collections.abc import Callable
from pathlib import Path

import gin

from compiler_opt.base.console import note
from compiler_opt.base.errors import UserError, check_choice
from compiler_opt.build.workload import Workload
from compiler_opt.problems.known import problem_named
from compiler_opt.recipe.folder import load_recipe
from compiler_opt.recipe.policy import NO_NETWORKS, Policy
from compiler_opt.recipe.recipe import ForeignModel, Recipe
from compiler_opt.rl.learner import Learner
from compiler_opt.rl.loop import train
from compiler_opt.rl.settings import Settings
from compiler_opt.rl.setups.known import SETUPS
from compiler_opt.rl.state.run_directory import TENSORBOARD_DIR
from compiler_opt.rl.tf.saved_model import find_saved_model
from compiler_opt.rl.unseen_examples import show_unseen_examples

# The examples are a demonstration, which should end in a few minutes on 2 cores.
_EXAMPLE_COMPILES = 600
# Registered here and not on the class, since train_bc has a `train_eval` of its own.
_bound_settings = gin.external_configurable(
    Settings, "train_eval", "compiler_opt.rl.train_locally"
)


def train_eval(workload: Workload, root_dir: Path, *, only_check: bool = False) -> None:
    """Trains a policy, with the settings that gin has been given."""
    settings: Settings = _bound_settings()
    make_learner = _learner_class(settings)
    is_unlimited = settings.max_compiles is None and settings.max_minutes is None
    if is_unlimited and not workload.data_paths:
        settings = dataclasses.replace(settings, max_compiles=_EXAMPLE_COMPILES)
        note(f"Training on the examples, for {_EXAMPLE_COMPILES:,} compiles.")
    teacher, fixed = _warm_start(settings)
    if settings.in_compiles is None and isinstance(teacher, Policy):
        settings = dataclasses.replace(settings, in_compiles=teacher.in_compiles)
    corpus, compiler = workload.open()
    compiler.check_recipe(Recipe(fixed if fixed.networks else None))
    problem = problem_named(settings.problem, compiler.capabilities.clang)
    learner = make_learner(
        settings,
        problem,
        problem.features(compiler),
        teacher,
        root_dir / TENSORBOARD_DIR / "agent",
    )
    if only_check:
        learner.explorer(settings, corpus, compiler)
        return
    with workload.collector(compiler) as collector:
        train(corpus, collector, learner, settings, root_dir, fixed)
    if not (workload.data_paths or corpus.is_edited):
        show_unseen_examples(root_dir, compiler)


def _learner_class(settings: Settings) -> Callable[..., Learner]:
    # Imported here, so that workers stay light.
    from compiler_opt.rl.tf.dqn import DqnLearner
    from compiler_opt.rl.tf.es import EsLearner
    from compiler_opt.rl.tf.ppo import PpoLearner
    from compiler_opt.rl.tf.rehearsal_learner import RehearsalLearner

    classes: dict[str, Callable[..., Learner]] = {
        "ppo": PpoLearner,
        "dqn": DqnLearner,
        "es": EsLearner,
        "rehearsal": RehearsalLearner,
    }
    check_choice("train_eval.learner", settings.learner, *classes)
    if settings.learner not in SETUPS[settings.problem].learners:
        raise UserError(
            f"train_eval.learner='{settings.learner}' cannot learn {settings.problem}. "
            "Use 'ppo'."
        )
    return classes[settings.learner]


def _warm_start(settings: Settings) -> tuple[Policy | ForeignModel | None, Policy]:
    """What teaches the new network, and the networks that stay beside it."""
    location, problem = settings.warmstart_policy_dir, settings.problem
    is_portable = SETUPS[problem].is_portable
    if not location:
        return None, NO_NETWORKS
    if model := find_saved_model(str(location)):
        if not is_portable:
            raise UserError(f"A SavedModel can start inlining, but not {problem}.")
        return model, NO_NETWORKS
    recipe = load_recipe(str(location))
    assert recipe.policy
    if recipe.tuning:
        note("The warm start takes the network alone, without its tuning.")
    rest = recipe.policy.without(problem)
    if rest.networks:
        fate = "left out" if is_portable else "kept as they are"
        note(f"The warm start's other networks are {fate}: {', '.join(rest.networks)}.")
    return recipe.policy.networks.get(problem), NO_NETWORKS if is_portable else rest
