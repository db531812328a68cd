"""Chooses what a search starts from: the policy, the heuristic or an earlier tuning."""

import dataclasses
from collections.abc import Callable, Collection, Sequence

from compiler_opt.base.console import note, warn
from compiler_opt.base.errors import UserError
from compiler_opt.build.builder import Builder
from compiler_opt.build.built import Built, Failed
from compiler_opt.recipe.catalogue import catalogue, kind_of
from compiler_opt.recipe.recipe import Recipe
from compiler_opt.recipe.trace import applied_rules
from compiler_opt.recipe.tuning import Tuning
from compiler_opt.search.checks.guard import Guard
from compiler_opt.search.choices import Choices, with_flags

# These change what every later choice is worth, so they are settled first.
FOUNDATIONS = ("lto", "gc-sections", "for-size")


@dataclasses.dataclass(frozen=True)
class Start:
    built: Built
    # With the foundations alone, and with the policy too unless that fails to build.
    founded: Built
    untuned: Built | None
    is_earlier: bool


@dataclasses.dataclass(frozen=True)
class Starter:
    builder: Builder
    baseline: Built
    choices: Callable[[Recipe], Choices]
    guard: Guard
    left: Collection[str] = ()
    # What the user allows a whole chain of calls, and so any one frame.
    stack_bytes: int | None = None

    def fitted(self, recipe: Recipe) -> Recipe:
        """Under LTO, rules that stay out of the compiles make a trial just one link."""
        tuning, choices = recipe.tuning or Tuning(), self.choices(recipe)
        if choices.plan.lto_programs and tuning.prelink in (None, "all"):
            recipe = recipe.changed(prelink="heuristic")
        if self.stack_bytes is not None:
            recipe = recipe.changed(stack_bytes=self.stack_bytes)
        return recipe.leaving(self.left).changed(linker=choices.linker)

    def build_one(self, recipe: Recipe, base: Built) -> Built | None:
        return self._build([recipe], base)[0]

    def choose(self, given: Recipe, old: Tuning | None, max_compiles: float) -> Start:
        """`given` has the policy, and `old` is the tuning that the folder holds."""
        tunings = filter(None, (old, given.tuning))
        earlier = [self._permitted(Recipe(given.policy, tuning)) for tuning in tunings]
        settings, founded = earlier[0] if earlier else given, self._founded()
        alone = Tuning(
            stack_bytes=settings.stack_bytes,
            flags=frozenset(founded.recipe.flags),
            left=settings.left,
        )
        policy = self.fitted(Recipe(given.policy, alone))
        heuristic = policy.changed(over_heuristic=True)
        plan, collector = founded.plan, self.builder.collector
        fresh, whole = [policy], Recipe(given.policy)
        # What `tune` finds under LTO needs only the link's flags.
        assert given.policy
        if (
            not self.choices(policy).plugin_only
            and any(module.is_lto_source for module in plan.modules)
            and given.policy.layers
            and not (given.policy.link_only or policy.left)
            and collector.compiles + 4 * plan.cost(plan.modules) <= max_compiles
        ):
            fresh.append(policy.changed(prelink="policy"))
        as_given = len(fresh) - 1 if whole.before_link.inlines else 0
        if whole.code_networks and whole.network:
            fresh.append(heuristic.changed(codegen=True))
        earlier = [recipe for recipe in earlier if recipe != policy]
        builds = self._build([*earlier, *fresh], founded)
        untuned, kept = builds[len(earlier) + as_given], builds[: len(earlier)]
        if not any(
            built and built.size.flash <= founded.size.flash for built in builds
        ):
            note(
                "The policy alone does not help this code, so LLVM's heuristic is "
                "tried."
            )
            builds += self._build([heuristic], founded)
        if not any(builds):
            raise UserError(
                "Nothing builds with the plugin loaded. See the reasons above."
            )
        # Of equals, a tuning that the user already has stays.
        best = min(
            filter(None, builds),
            key=lambda b: (
                not (b.recipe in earlier or self.guard.admits_ram(b)),
                b.size.flash,
            ),
        )
        for recipe, built in zip(earlier, kept, strict=True):
            lines = (recipe.tuning or Tuning()).num_lines
            if lines and built is not best and recipe != best.recipe:
                warn(f"a tuning of {lines:,} lines no longer helps, and is not used.")
        is_earlier = any(built is best for built in kept)
        if is_earlier and not self.builder.selection.left_out:
            best = _without_stale_lines(best)
        return Start(best, founded, untuned, is_earlier)

    def _founded(self) -> Built:
        founded = self.baseline
        for name in FOUNDATIONS:
            if name in self.choices(founded.recipe).flags():
                recipe = with_flags(founded.recipe, [name]).leaving(self.left)
                built = self.builder.build(recipe, founded, cached=True)
                if isinstance(built, Failed):
                    note(f"'flag {name}' is rejected, since {built}")
                elif harm := self.guard.harm_of_flag(built):
                    note(f"'flag {name}' is not used: {harm}.")
                elif built.size.flash < founded.size.flash:
                    founded = built
        return founded

    def _permitted(self, recipe: Recipe) -> Recipe:
        """`shrink` drops what it is no longer allowed."""
        choices, steps = self.choices(Recipe()), catalogue().steps
        if choices.plugin_only:
            return self.fitted(recipe)
        flags = {name for name, flag in recipe.flags.items() if choices.permits(flag)}
        lines = {
            body: each
            for body, each in recipe.steps.items()
            if all(
                steps[kind_of(step)].risk in (None, *choices.allowed) for step in each
            )
        }
        if dropped := len(recipe.flags) - len(flags) + len(recipe.steps) - len(lines):
            warn(f"{dropped:,} lines of the tuning need an --allow, and are dropped.")
        return self.fitted(recipe.changed(flags=frozenset(flags), steps=lines))

    def _build(self, recipes: Sequence[Recipe], base: Built) -> list[Built | None]:
        builds = self.builder.build_all(recipes, base, record=True, cached=True)
        for built in builds:
            if isinstance(built, Failed):
                note(f"One start is rejected, since {built}")
        return [built if isinstance(built, Built) else None for built in builds]


def _without_stale_lines(built: Built) -> Built:
    old = built.recipe.tuning or Tuning()
    rules = old.sorted_rules()
    used = applied_rules(outcome.trace for outcome in built.recorded.values())
    recipe = built.recipe.changed(
        rules=dict(rules[index] for index in used), steps=built.applied_steps
    )
    if old.num_lines and recipe.tuning:
        note(
            f"{recipe.tuning.num_lines:,} of the old tuning's {old.num_lines:,} lines "
            "still apply."
        )
    return dataclasses.replace(built, recipe=recipe)
