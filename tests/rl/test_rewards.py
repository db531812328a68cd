from pathlib import Path

import numpy as np
import pytest

from compiler_opt.binary.sizes import ObjectSize
from compiler_opt.build.jobs import Job, JobResult
from compiler_opt.corpus.corpus import Module
from compiler_opt.recipe.trace import Trace
from compiler_opt.rl.data.rewards import Rewards
from compiler_opt.rl.data.sharing import SharedCode

ONE_DECISION = Trace(("a",), np.zeros((1, 1), np.int64), np.zeros(1, np.int64))


def episode(name, own, shared=None, program="app"):
    shared = shared or {}
    module = Module(name, Path(), (), 0, "", programs=(program,))
    size = ObjectSize(own + sum(shared.values()), own, shared)
    return JobResult(Job(module), size, ONE_DECISION, 0)


def test_shared_code_counts_once_in_each_program():
    episodes = [episode("a", 10, {1: 60}), episode("b", 20, {1: 60})]
    episodes.append(episode("c", 5, {1: 60}, program="other"))
    rewards = Rewards(True, decay=0)
    rewards.note_sharing(episodes)
    assert list(map(rewards.cost, episodes)) == [40, 50, 65]


@pytest.mark.parametrize("count_shared_once, better", [(True, 0), (False, 1)])
def test_inlining_a_shared_function_pays_only_in_object_size(count_shared_once, better):
    rewards = Rewards(count_shared_once, decay=0.8)
    rewards.note_sharing([episode(name, 100, {1: 90}) for name in "abc"])
    scored = rewards.against_each_other([episode("a", 100, {1: 90}), episode("a", 150)])
    assert scored[better].rewards[0] > 0 > scored[1 - better].rewards[0]


def test_a_rollouts_baseline_is_the_mean_of_the_others():
    scored = Rewards(True, 0.8).against_each_other(
        [episode("a", n) for n in (89, 99, 99)]
    )
    assert scored[0].rewards[0] == pytest.approx(0.1)


def test_the_moving_average_starts_at_the_heuristic_and_decays():
    rewards = Rewards(True, decay=0.75)
    rewards.start_averages([episode("a", 99)])
    assert rewards.against_average(episode("a", 79)).rewards[0] == pytest.approx(0.2)
    assert rewards.averages["a"] == 94


def test_sharing_forgets_the_modules_that_were_compiled_longest_ago():
    shared, modules = SharedCode(most_modules=2), [episode(n, 0).unit for n in "abc"]
    for module in modules:
        shared.record(module, [1, ord(module.name)])
    assert list(shared.kept) == ["b", "c"]
    assert [shared.share(modules[2], key) for key in (1, ord("a"))] == [1 / 2, 1]
