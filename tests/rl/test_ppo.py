import gin
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import compiler_opt.rl.train_eval  # noqa: F401  (for the gin file's bindings)
from compiler_opt.base.errors import UserError
from compiler_opt.base.gin_files import parse_gin
from compiler_opt.problems.inlining.problem import Inlining
from compiler_opt.recipe.storage import policy_hash
from compiler_opt.recipe.trace import Trace
from compiler_opt.rl.data.rewards import Rollout
from compiler_opt.rl.settings import Settings
from compiler_opt.rl.tf.ppo import PpoLearner
from compiler_opt.rl.tf.windows import window_batches
from tests.rl.toy import BUCKETS, HEURISTIC, NAMES, OPTIMUM, SITES, decisions, probe


def new_learner(*bindings, rnd=False, warm_start=None, microbatch=None):
    parse_gin(["ppo_nn_agent.gin"], [f"{BUCKETS}=None", *bindings])
    settings = Settings(
        num_iterations=8,
        batch_size=16,
        train_sequence_length=4,
        use_random_network_distillation=rnd,
        microbatch_size=microbatch,
    )
    return PpoLearner(settings, Inlining(), NAMES, warm_start)


def started(*bindings, **options):
    learner = new_learner(*bindings, **options)
    learner.start([HEURISTIC], np.random.default_rng(0))
    return learner


def play(learner, seed):
    """A round of one- and two-step episodes, rewarded for matching the optimum."""
    rng, policy, rollouts = np.random.default_rng(seed), learner.policy(), []
    for length in [1, 2] * 80:
        rows = rng.integers(len(SITES), size=length)
        logits = policy.logits(SITES[rows]).astype(np.float32)
        actions = (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)
        reward = np.mean(actions == OPTIMUM[rows]) - 0.5
        rollouts.append(
            Rollout(Trace(NAMES, SITES[rows], actions, logits), np.full(length, reward))
        )
    return learner.learn(rollouts, rng)


def test_ppo_moves_from_the_cloned_heuristic_to_a_known_optimum():
    learner = started()
    assert (decisions(learner) == HEURISTIC.actions).all()
    for seed in range(40):
        play(learner, seed)
    assert (decisions(learner) == OPTIMUM).all()


def test_moves_count_by_their_bytes_and_not_by_their_number():
    def saved_bytes(rows, rng):
        # One move in four is large, and the others point the wrong way.
        return np.where(rng.random(len(rows)) < 0.25, 200, -2) * (2 * OPTIMUM[rows] - 1)

    learner = started(f"{BUCKETS}={{'noise': ()}}", "Rehearsal.num_steps=200")
    assert learner.policy().normalizer.names == ("cost",)
    for seed in range(8):
        probe(learner, seed, saved_bytes)
    assert (decisions(learner) == OPTIMUM).all()


def test_a_round_of_one_decision_is_trained_on():
    learner = started("PPOAgent.entropy_regularization=0.0")
    before = learner.policy().logits(SITES[:1]).astype(np.float32)
    rollout = Rollout(Trace(NAMES, SITES[:1], np.array([0]), before), np.array([1.0]))
    learner.learn([rollout], np.random.default_rng(0))
    assert np.diff(learner.policy().logits(SITES[:1])) < np.diff(before)


@given(st.integers(1, 300), st.integers(1, 9), st.integers(1, 9), st.integers(1, 3))
def test_every_decision_is_in_a_trained_position(count, size, length, at_least):
    batches = list(
        window_batches(count, size, length, at_least, np.random.default_rng(0))
    )
    assert len(batches) >= at_least
    assert {batch.shape for batch in batches} == {(size, length + 1)}
    assert set(np.stack(batches)[..., :-1].flat) == set(range(count))


@pytest.mark.slow
def test_a_restored_learner_continues_exactly_with_every_option_on():
    options = [
        "PPOAgent.normalize_observations=True",
        "PPOAgent.normalize_rewards=True",
        "PPOAgent.initial_adaptive_kl_beta=1.0",
        "PPOAgent.compute_value_and_advantage_in_train=False",
        "PPOAgent.discount_factor=0.5",
        "ActorDistributionNetwork.dropout_layer_params=(0.1, 0.1)",
        "ActorDistributionNetwork.activation_fn=@tf.keras.activations.tanh",
    ]
    first = started(*options, rnd=True)
    assert play(first, 1)["intrinsic_reward"] > 0
    first._actor.check_portable()
    saved = first.policy(), first.arrays()
    play(first, 2)
    second = new_learner(*options, rnd=True)
    second.restore(*saved)
    play(second, 2)
    assert policy_hash(second.policy()) == policy_hash(first.policy())


@pytest.mark.slow
def test_microbatches_give_the_update_of_the_whole_batch():
    options = [
        # Unlike Adam, plain descent does not hide a gradient's scale.
        "PPOAgent.optimizer=@tf.train.GradientDescentOptimizer()",
        "tf.train.GradientDescentOptimizer.learning_rate=0.003",
        "PPOAgent.kl_cutoff_factor=0.001",
        "PPOAgent.kl_cutoff_coef=100.0",
        "PPOAgent.initial_adaptive_kl_beta=1.0",
        "PPOAgent.policy_l2_reg=0.001",
    ]
    updates = []
    for size in (None, 5):  # 5 does not divide the batch of 16.
        learner = started(*options, microbatch=size)
        before = learner.policy().layers[0].weights
        play(learner, 0)
        updates.append(learner.policy().layers[0].weights - before)
    assert np.abs(updates[0]).max() > 1e-4
    assert np.allclose(*updates, atol=3e-7)


@pytest.mark.slow
def test_a_warm_start_is_copied_or_else_distilled():
    teacher = started().policy()
    assert policy_hash(started(warm_start=teacher).policy()) == policy_hash(teacher)
    student = new_learner(
        "ActorDistributionNetwork.fc_layer_params=(32,)", warm_start=teacher
    )
    student.start(
        [Trace(NAMES, SITES, OPTIMUM.astype(np.int64))], np.random.default_rng(0)
    )
    assert (decisions(student) == HEURISTIC.actions).all()


@pytest.mark.parametrize(
    "binding, message",
    [
        ("train_eval.num_moduls=3", "Did you mean 'num_modules'"),
        ("train_evl.seed=3", "Did you mean 'train_eval'"),
        ("PPOAgent.entropy_regularisation=0.1", "mean 'entropy_regularization'"),
        (
            "create_agent.policy_network=@ActorDistributonNetwork",
            "mean 'ActorDistributionNetwork'",
        ),
        ("clang_pth='clang'", "Did you mean 'clang_path'"),
        ("seed=3", "Did you mean 'train_eval.seed'"),
        ("clang_path=clang-22", "needs quotes"),
        ("train_eval.seed=%missing", "%missing is not set"),
        ("train_eval.learning_rate=1", "or 'AdamOptimizer.learning_rate'"),
        ("tf.train.AdamOptimizer.lr=1", "Did you mean 'learning_rate'"),
        ("PPO.num_epochs=1", "Did you mean 'PPOAgent'"),
        ("include 'ppo_agent.gin'", "Did you mean 'ppo_nn_agent.gin'"),
        ("import no_such_module", "no_such_module"),
        ("ActorDistributionNetwork.fc_layer_params=7", "Cannot build the agent"),
        ("ActorDistributionNetwork.activation_fn=@tf.nn.sigmoid", "must be one of"),
        ("PPOAgent.optimizer=None", "must be an optimizer"),
        (
            "get_observation_processing_layer_creator.quantile_file_dir='x'",
            "does not exist",
        ),
        ("RandomNetworkDistillation.update_frequency=0", "at least 1"),
        ("Rehearsal.decay=2", "from 0 to 1"),
        (f"{BUCKETS}={{'cots': ()}}", "Did you mean 'cost'"),
        (f"{BUCKETS}={{'cost': 3}}", "must map features"),
    ],
)
def test_a_bad_binding_is_explained(binding, message):
    with pytest.raises(UserError, match=message):
        new_learner(binding, rnd=True)


def test_includes_are_found_beside_their_file_and_may_not_loop(tmp_path):
    (tmp_path / "top.gin").write_bytes(b"\xef\xbb\xbfinclude 'other.gin'\r\n")
    (tmp_path / "other.gin").write_text("train_eval.seed = 7")
    parse_gin([str(tmp_path / "top.gin")], [])
    assert gin.query_parameter("train_eval.seed") == 7
    (tmp_path / "other.gin").write_text("include 'top.gin'")
    with pytest.raises(UserError, match="includes itself"):
        parse_gin([str(tmp_path / "top.gin")], [])


def test_ppo_alone_learns_from_moves_and_remembers_those_of_earlier_rounds():
    learner = started(f"{BUCKETS}={{'noise': ()}}", "Rehearsal.num_steps=0")
    worth = 40.0 * (2 * OPTIMUM - 1)
    for seed in range(3):
        probe(learner, seed, lambda rows, rng: worth[rows])
    assert (decisions(learner) == OPTIMUM).all()
    for seed in range(3, 8):
        probe(learner, seed, lambda rows, rng: worth[rows], sites=range(4))
    assert (decisions(learner) == OPTIMUM).all()
