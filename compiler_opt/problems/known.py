"""The problems, by the names that `train_eval.problem` and a policy's file use."""

from compiler_opt.problems.inlining.problem import Inlining, LinkInlining
from compiler_opt.problems.problem import Problem
from compiler_opt.problems.registers.eviction import Eviction
from compiler_opt.problems.registers.priority import Priority
from compiler_opt.problems.steps.problem import StepsProblem
from compiler_opt.toolchain.clang import Clang


def problem_named(name: str, clang: Clang) -> Problem:
    known = (
        Inlining(),
        LinkInlining(),
        StepsProblem(clang),
        Eviction(clang),
        Priority(clang),
    )
    return next(problem for problem in known if problem.name == name)
