"""A recipe: everything that we change in a build."""

import dataclasses
from typing import NamedTuple

from compiler_opt.base.errors import UserError
from compiler_opt.recipe.policy import Noise, Policy
from compiler_opt.recipe.tuning import STACK_BYTES, Prelink, Rules, Tuning


@dataclasses.dataclass(frozen=True)
class Recipe:
    """The empty recipe is the user's own build."""

    policy: Policy | None = None
    tuning: Tuning | None = None

    @property
    def rules(self) -> Rules:
        return self.tuning.rules if self.tuning else {}

    @property
    def stack_bytes(self) -> int:
        return self.tuning.stack_bytes if self.tuning else STACK_BYTES

    @property
    def network(self) -> Policy | None:
        """What decides the calls that no rule covers. None is LLVM's heuristic."""
        return None if self.tuning and self.tuning.over_heuristic else self.policy

    @property
    def prelink(self) -> Prelink:
        """What acts in a compile that makes bitcode for an LTO link."""
        if self.tuning and self.tuning.prelink:
            return self.tuning.prelink
        return "heuristic" if self.policy and self.policy.link_only else "all"

    @property
    def before_link(self) -> "Recipe":
        """The least recipe that gives such a compile the same output."""
        if self.prelink == "heuristic" or not self.changes_code:
            return Recipe()
        if self.prelink == "all":
            return self
        return Recipe(
            self.policy, Tuning(prelink="policy", stack_bytes=self.stack_bytes)
        )

    @property
    def changes_code(self) -> bool:
        return bool(self.network or self.rules or self.prelink == "policy")

    def with_rules(self, changes: Rules) -> "Recipe":
        return dataclasses.replace(
            self, tuning=(self.tuning or Tuning()).updated(changes)
        )

    def without_rules(self) -> "Recipe":
        tuning = dataclasses.replace(self.tuning or Tuning(), rules={})
        return dataclasses.replace(self, tuning=tuning)

    def check_untuned(self, route: str) -> None:
        if self.tuning:
            raise UserError(
                f"This policy has a tuning, which {route} cannot apply: it names "
                "functions, and only the plugin sees their names. Use `compiler-opt "
                "flags`, or name the folder's policy.json to do without the tuning."
            )


class Perturbation(NamedTuple):
    """Adds noise to a recipe's weights, on the worker that compiles with them."""

    noise: Noise

    def vary(self, recipe: Recipe) -> Recipe:
        assert recipe.policy
        return dataclasses.replace(recipe, policy=recipe.policy.perturbed(self.noise))
