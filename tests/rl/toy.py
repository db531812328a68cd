"""Forty call sites with a known optimum."""

import dataclasses

import numpy as np

from compiler_opt.recipe.trace import Trace
from compiler_opt.rl.data.rewards import Rollout

NAMES = ("cost", "noise")
SITES = np.array([[cost, noise] for cost in range(10) for noise in range(4)])
# The heuristic stops inlining too early, and also makes one bad exception.
OPTIMUM = SITES[:, 0] < 6
HEURISTIC = Trace(NAMES, SITES, np.isin(SITES[:, 0], [0, 1, 2, 9]).astype(np.int64))
BUCKETS = "get_observation_processing_layer_creator.fixed_buckets"


def logits_of(policy):
    return policy.logits(SITES[:, policy.normalizer.columns_in(NAMES)])


def decisions(learner):
    return logits_of(learner.policy()).argmax(axis=1)


def probe(learner, seed, saved_bytes, sites=None):
    """A round that measures moves at some sites, given what inlining each saves."""
    rng, logits = np.random.default_rng(seed), logits_of(learner.policy())
    visited = Trace(NAMES, SITES, logits.argmax(axis=1), logits.astype(np.float32))
    rows = rng.choice(sites or len(SITES), size=30)
    moves = dataclasses.replace(visited, actions=1 - visited.actions).at(rows)
    rewards = saved_bytes(rows, rng) * (2 * moves.actions - 1)
    return learner.learn([Rollout(moves, rewards, visited=visited)], rng)
