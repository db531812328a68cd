"""The setup for each value of `train_eval.problem`."""

from compiler_opt.recipe.policy import (
    EVICTION,
    INLINING,
    LINK_INLINING,
    PRIORITY,
    STEPS,
)
from compiler_opt.rl.setups.functions import FunctionSetup, StepsSetup
from compiler_opt.rl.setups.inlining import InliningSetup, LinkInliningSetup
from compiler_opt.rl.setups.setup import Setup

SETUPS: dict[str, type[Setup]] = {
    INLINING: InliningSetup,
    LINK_INLINING: LinkInliningSetup,
    STEPS: StepsSetup,
    EVICTION: FunctionSetup,
    PRIORITY: FunctionSetup,
}
