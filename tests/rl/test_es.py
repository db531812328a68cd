from pathlib import Path

import numpy as np

import compiler_opt.rl.train_eval  # noqa: F401  (for the gin file's bindings)
from compiler_opt.base.gin_files import parse_gin
from compiler_opt.binary.sizes import ObjectSize
from compiler_opt.build.jobs import Job, JobResult
from compiler_opt.corpus.corpus import Module
from compiler_opt.problems.inlining.problem import Inlining
from compiler_opt.recipe.recipe import Recipe
from compiler_opt.rl.data.linked_shares import RoundLinker
from compiler_opt.rl.data.rewards import Rewards
from compiler_opt.rl.settings import Settings
from compiler_opt.rl.tf.es import EsLearner, Evolution, Perturbing, signed_ranks
from tests.rl.toy import BUCKETS, HEURISTIC, NAMES, OPTIMUM, decisions, logits_of


class ToyCollector:
    """A module has ten bytes for each decision that misses the optimum."""

    def run(self, jobs):
        self.jobs = jobs
        return list(map(self._compile, jobs))

    def _compile(self, job):
        misses = logits_of(job.varied_recipe.policy).argmax(axis=1) != OPTIMUM
        size = ObjectSize(0, 10 * int(misses.sum()), {})
        return JobResult(job, size, HEURISTIC)


def test_es_finds_a_known_optimum_and_sends_workers_only_seeds():
    # With so few decisions, it takes more noise than a real module's to tip any.
    noisier = ["Evolution.sigma=0.05", "Evolution.learning_rate=1"]
    parse_gin(["es.gin"], [f"{BUCKETS}=None", *noisier])
    learner = EsLearner(Settings(), Inlining(), NAMES)
    rng, collector = np.random.default_rng(0), ToyCollector()
    learner.start([HEURISTIC], rng)
    explorer, rewards = Perturbing(40, Evolution().sigma), Rewards(True, 0)
    for _ in range(300):
        job = Job(Module("toy", Path(), (), 0, ""), Recipe(learner.policy()))
        groups = explorer.explore(collector, RoundLinker(), [job], rng)
        learner.learn(explorer.score(groups, rewards, collector, None), rng)
        if (decisions(learner) == OPTIMUM).all():
            break
    assert (decisions(learner) == OPTIMUM).all()
    assert all(sent.recipe is job.recipe for sent in collector.jobs)
    # A pair that has lost one side teaches nothing.
    assert len(explorer.score([groups[0][1:]], rewards, collector, None)) == 19


def test_ranks_keep_the_sign_and_the_order_but_not_the_scale():
    assert signed_ranks(np.array([1e9, -2, 0, 1])).tolist() == [1, -0.75, 0, 0.5]
