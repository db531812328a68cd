"""PPO on small fake problems of each kind of action, whose optimum is known."""

import numpy as np
import pytest

import compiler_opt.rl.train_eval  # noqa: F401  (for the gin file's bindings)
from compiler_opt.base.gin_files import parse_gin
from compiler_opt.problems.problem import against_rivals
from compiler_opt.problems.registers.eviction import Eviction
from compiler_opt.problems.registers.priority import Priority
from compiler_opt.recipe.storage import policy_hash
from compiler_opt.recipe.trace import Trace
from compiler_opt.rl.data.rewards import Rollout
from compiler_opt.rl.settings import Settings
from compiler_opt.rl.tf.ppo import PpoLearner
from compiler_opt.toolchain.clang import Clang

CLANG, COPIES = Clang("clang", 22, ""), 4


class Evictions:
    """Spilling a candidate costs its `size`, which the first guess does not look at."""

    problem = Eviction(CLANG)
    fields = ["mask", "nr_broken_hints", "use_def_density", "size"]

    def situation(self, rng):
        record = np.zeros(1, [(name, np.int64, (33,)) for name in self.fields])
        record["mask"][0, rng.choice(33, 4, replace=False)] = 1
        record["nr_broken_hints"], record["size"] = rng.integers(4, size=(2, 33))
        return record

    def regret(self, record, action):
        assert record["mask"][0, action]
        return record["size"][0, action] - record["size"][record["mask"] > 0].min()


class Priorities:
    """A range that crosses a call should go earlier, and the others later."""

    problem = Priority(CLANG)

    def situation(self, rng):
        fields = [(name, np.int64, (1,)) for name in ("crosses_call", "li_size")]
        return np.array([tuple([n] for n in rng.integers([2, 50]))], fields)

    def regret(self, record, action):
        return abs(action - (0.8 if record["crosses_call"][0, 0] else -0.5))


def play(fake, network, rng, count=60):
    records = [fake.situation(rng) for _ in range(count)]
    made = [
        fake.problem.decide(r, network, rng) for r in records for _ in range(COPIES)
    ]
    costs = [fake.regret(records[i // COPIES], d.action) for i, d in enumerate(made)]
    trace = Trace(
        made[0].names,
        np.array([d.values for d in made]),
        np.array([d.action for d in made]),
        np.array([d.outputs for d in made], np.float32),
    )
    return Rollout(trace, against_rivals(np.reshape(costs, (count, COPIES))))


def mean_regret(fake, network):
    records = map(fake.situation, [np.random.default_rng(99)] * 100)
    return np.mean(
        [fake.regret(r, fake.problem.decide(r, network, None).action) for r in records]
    )


def new_learner(fake):
    parse_gin(
        [f"{fake.problem.name}.gin"], ["tf.train.AdamOptimizer.learning_rate=3e-3"]
    )
    settings = Settings(
        num_iterations=6,
        batch_size=16,
        train_sequence_length=4,
        use_random_network_distillation=True,
    )
    return PpoLearner(settings, fake.problem, None)


@pytest.mark.parametrize("fake, slack", [(Evictions(), 0), (Priorities(), 0.1)])
def test_the_optimum_is_learned_and_a_restored_learner_carries_on(fake, slack):
    learner, rng = new_learner(fake), np.random.default_rng(0)
    learner.start([play(fake, None, rng).trace], rng)
    assert mean_regret(fake, learner.policy()) > 0.5
    for _ in range(40):
        learner.learn([play(fake, learner.policy(), rng)], rng)
    assert mean_regret(fake, learner.policy()) <= slack

    twin, last = new_learner(fake), play(fake, learner.policy(), rng)
    twin.restore(learner.policy(), learner.arrays())
    for each in (learner, twin):
        assert each.learn([last], np.random.default_rng(1))["intrinsic_reward"] > 0
    assert policy_hash(twin.policy()) == policy_hash(learner.policy())
