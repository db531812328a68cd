"""What the training loop asks of a problem."""

import abc
import dataclasses
from collections.abc import Collection, Sequence
from typing import ClassVar

from compiler_opt.build.builder import Builder
from compiler_opt.build.collector import Collector
from compiler_opt.problems.problem import Problem
from compiler_opt.recipe.policy import Policy
from compiler_opt.rl.data.evaluator import Evaluator
from compiler_opt.rl.data.explorers import Explorer
from compiler_opt.rl.data.initial_traces import InitialTraces
from compiler_opt.rl.data.training_set import TrainingSet
from compiler_opt.rl.learner import Learner
from compiler_opt.rl.settings import Settings


@dataclasses.dataclass
class Setup(abc.ABC):
    """Making one builds the user's programs, to find what there is to train on."""

    # The values of `train_eval.learner` that can learn this problem.
    learners: ClassVar[tuple[str, ...]] = ("ppo",)
    # Whether the network stands alone, so that it also runs in an LLVM build and can
    # be exported as a SavedModel.
    is_portable: ClassVar[bool] = False

    problem: Problem
    builder: Builder
    learner: Learner
    settings: Settings
    # The networks of the other problems, which act and do not learn.
    fixed: Policy
    units: TrainingSet = dataclasses.field(init=False)
    explorer: Explorer = dataclasses.field(init=False)

    @abc.abstractmethod
    def __post_init__(self) -> None:
        """Sets `units` and `explorer`."""

    @abc.abstractmethod
    def initial_traces(self, collector: Collector) -> InitialTraces:
        """Records the decisions that a new network starts by imitating."""

    @abc.abstractmethod
    def evaluator(
        self, collector: Collector, sample: Sequence[str], held_out: Collection[str]
    ) -> Evaluator:
        """Compiles the baselines that policies are compared with."""

    def whole_policy(self, network: Policy) -> Policy:
        """The policy that a build would use, given the learner's network."""
        return self.fixed.with_network(self.problem.name, network)
