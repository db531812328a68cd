import functools

import numpy as np
import pytest
import tensorflow as tf
from tf_agents.networks.encoding_network import EncodingNetwork

from compiler_opt.rl.tf.rnd import RandomNetworkDistillation

SEEN, UNSEEN = np.random.default_rng(0).random((2, 64, 8), np.float32)
SEEN[:, 4:] = UNSEEN[:, :4] = 0
IS_LAST = np.arange(64) % 16 == 15


def bonuses(rounds, step=0, **settings):
    tf.keras.utils.set_random_seed(0)
    rnd, rng = RandomNetworkDistillation(8, **settings), np.random.default_rng(0)
    return rnd, [rnd.bonus(SEEN, IS_LAST, step, rng) for _ in range(rounds)]


def test_the_bonus_falls_for_states_that_it_has_seen():
    rnd, history = bonuses(150, learning_rate=1e-2)
    assert history[-1].mean() < history[0].mean() / 5
    assert rnd.novelty(SEEN).mean() < rnd.novelty(UNSEEN).mean() / 5


def test_no_bonus_leaks_from_the_next_module():
    _, (bonus,) = bonuses(1)
    assert (bonus[IS_LAST] == 0).all() and (bonus[~IS_LAST] > 0).all()


def test_the_scale_halves_on_schedule():
    _, (plain,) = bonuses(1)
    _, (scaled,) = bonuses(
        1, step=20, half_decay_steps=10, initial_intrinsic_reward_scale=2
    )
    assert scaled == pytest.approx(plain / 2)


@pytest.mark.parametrize(
    "setting",
    [
        {"learning_rate": 1e-2},
        {"update_frequency": 7},
        {"fc_layer_params": [5]},
        {"encoding_network": functools.partial(EncodingNetwork, activation_fn=tf.tanh)},
    ],
)
def test_each_other_binding_takes_effect(setting):
    assert (bonuses(2, **setting)[1][-1] != bonuses(2)[1][-1]).any()
