import numpy as np
import pytest

import compiler_opt.rl.train_eval  # noqa: F401  (for the gin file's bindings)
from compiler_opt.base.errors import UserError
from compiler_opt.base.gin_files import parse_gin
from compiler_opt.problems.inlining.problem import Inlining
from compiler_opt.recipe.storage import policy_hash
from compiler_opt.rl.settings import Settings
from compiler_opt.rl.tf.dqn import DqnLearner
from compiler_opt.rl.tf.replay import Replay
from compiler_opt.rl.tf.schedules import linear_schedule, piecewise_schedule
from tests.rl.toy import BUCKETS, HEURISTIC, NAMES, OPTIMUM, decisions, logits_of, probe
from tests.support import random_policy


def new_learner(*bindings):
    parse_gin(
        ["dqn_nn_agent.gin"], [f"{BUCKETS}=None", "Replay.warm_up=100", *bindings]
    )
    return DqnLearner(
        Settings(num_iterations=100, batch_size=64, train_sequence_length=1),
        Inlining(),
        NAMES,
    )


def saved_bytes(rows, rng):
    return 30 * (2 * OPTIMUM[rows] - 1) + rng.normal(0, 10, len(rows))


@pytest.mark.parametrize("dueling, alpha", [(True, 0.6), (False, 0)])
def test_dqn_finds_a_known_optimum_and_resumes_exactly(dueling, alpha):
    options = f"InliningQNetwork.dueling={dueling}", f"Replay.alpha={alpha}"
    learner = new_learner(*options)
    learner.start([HEURISTIC], np.random.default_rng(0))
    assert probe(learner, 0, saved_bytes)["train_steps"] == 0  # The warm-up.
    assert (decisions(learner) == HEURISTIC.actions).all()
    for seed in range(1, 20):
        probe(learner, seed, saved_bytes)
    assert (decisions(learner) == OPTIMUM).all()

    twin = new_learner(*options)
    twin.restore(learner.policy(), learner.arrays())
    for each in (learner, twin):
        probe(each, 99, saved_bytes)
    assert policy_hash(twin.policy()) == policy_hash(learner.policy())


def filled(count, **options):
    replay = Replay(1, warm_up=0, **options)
    replay.add(np.zeros((count, 1)), np.zeros(count), np.arange(count))
    return replay


@pytest.mark.parametrize("alpha", [0, 0.5, 1])
def test_prioritised_sampling_matches_its_theory(alpha):
    replay = filled(4, alpha=alpha, beta=linear_schedule(0.5, 1, rounds=10))
    errors = np.array([1, -4, 9, 16])
    replay.prioritize(np.arange(4), errors)
    chances = np.abs(errors) ** alpha / (np.abs(errors) ** alpha).sum()
    for rounds_done, beta in [(0, 0.5), (99, 1)]:
        rows, weights = replay.sample(200_000, rounds_done, np.random.default_rng(0))
        assert np.bincount(rows) / len(rows) == pytest.approx(chances, abs=0.004)
        expected = (4 * chances) ** -beta
        assert np.allclose(weights, (expected / expected.max())[rows], rtol=0.002)


def test_the_oldest_samples_go_and_none_is_reused_past_the_cap():
    replay, rng = filled(10, capacity=4, max_reuse=3), np.random.default_rng(0)
    rows = np.concatenate([replay.sample(8, 0, rng)[0] for _ in range(20)])
    assert sorted(replay.columns["rewards"][rows]) == sorted([6, 7, 8, 9] * 3)


def test_a_piecewise_schedule_joins_its_points():
    schedule = piecewise_schedule(((2, 1), (4, 0.5), (8, 0.1)))
    assert list(map(schedule, (0, 3, 6, 9))) == pytest.approx([1, 0.75, 0.3, 0.1])


def test_epsilon_greedy_reverses_that_share_of_the_decisions():
    policy = random_policy(NAMES)
    chances = 1 / (1 + np.exp(-np.diff(logits_of(policy.epsilon_greedy(0.1)))[:, 0]))
    assert np.allclose(chances, np.where(logits_of(policy).argmax(axis=1), 0.9, 0.1))


@pytest.mark.parametrize(
    "binding, message",
    [
        ("Replay.capacity=5", "never ends"),
        ("exploration.epsilon=2", "from 0 to 1"),
        ("exploration.epsilon=@linear_schedule", "needs parentheses"),
        ("exploration.epsilon=@piecewise_schedule()", "pairs"),
        ("beta/linear_schedule.rounds=0", "must ascend"),
        ("DqnAgent.optimizer=None", "must be an optimizer"),
    ],
)
def test_a_bad_binding_is_explained(binding, message):
    with pytest.raises(UserError, match=message):
        new_learner(binding)
