"""Chooses what a search starts from: the policy, the heuristic or an earlier tuning."""

import dataclasses
from collections.abc import Callable, Collection, Sequence

from compiler_opt.base.console import note, warn
from compiler_opt.base.errors import UserError
from compiler_opt.build.budget import Budget
from compiler_opt.build.builder import Builder
from compiler_opt.build.built import Built, Failed
from compiler_opt.recipe.policy import LINK_INLINING
from compiler_opt.recipe.recipe import Recipe
from compiler_opt.recipe.trace import applied_rules
from compiler_opt.recipe.tuning import Tuning
from compiler_opt.search.changes import ban_of
from compiler_opt.search.choices import Choices, with_flags
from compiler_opt.search.unshared import with_unshared

# These change what every later choice is worth, so they are settled first.
FOUNDATIONS = ("lto", "gc-sections", "for-size", "no-lto")
_SHARING_FLAGS = {"share-code", "outline-calls"}
# Trying the policy without each network, or the build without LTO, may each take one
# part in so many of the budget.
_PARTS = 8


@dataclasses.dataclass(frozen=True)
class Start:
    # Smallest first. None of them has been checked.
    builds: list[Built]
    # Whether the smallest is of a tuning that the user already has.
    is_earlier: bool
    # With the foundations alone, and with the policy too unless that fails to build.
    founded: Built
    untuned: Built | None


@dataclasses.dataclass(frozen=True)
class Starter:
    builder: Builder
    baseline: Built
    choices: Callable[[Recipe], Choices]
    budget: Budget
    # Gives a recipe the lines that keep its hot code fast.
    limited: Callable[[Recipe], Recipe]
    left: Collection[str] = ()
    # What the user allows a whole chain of calls, and so any one frame.
    stack_bytes: int | None = None
    # For a GCC build: gives it as clang compiles it, with all that does harm undone.
    ported: Callable[[], Built] | None = None

    def fitted(self, recipe: Recipe) -> Recipe:
        """Under LTO, rules that stay out of the compiles make a trial just one link."""
        tuning, choices = recipe.tuning or Tuning(), self.choices(recipe)
        if choices.plan.lto_programs and tuning.prelink in (None, "all"):
            defers = recipe.prelink == "deferred" and choices.reaches_compiles
            recipe = recipe.changed(prelink="deferred" if defers else "heuristic")
        if self.stack_bytes is not None:
            recipe = recipe.changed(stack_bytes=self.stack_bytes)
        return recipe.leaving(self.left).changed(linker=choices.linker)

    def propose(self, given: Recipe, old: Recipe, banned: Collection[str]) -> Start:
        """`given` has the policy, and `old` is what the search's folder holds."""
        tuned = [recipe for recipe in (old, given) if recipe.tuning]
        permitted = map(self.choices(Recipe()).permitted, tuned)
        earlier = [self.limited(self.fitted(recipe)) for recipe in permitted]
        settings, founded = earlier[0] if earlier else given, self._founded(banned)
        alone = Tuning(
            stack_bytes=settings.stack_bytes,
            flags=frozenset(founded.recipe.flags),
            left=settings.left,
            kept_frames=settings.kept_frames,
            hot=settings.hot,
            estimates_speed=settings.estimates_speed,
            compilers=founded.recipe.compilers,
            clang_release=(founded.recipe.tuning or Tuning()).clang_release,
        )
        policy = self.limited(self.fitted(Recipe(given.policy, alone)))
        heuristic = self.fitted(policy.changed(over_heuristic=True, prelink=None))
        fresh, whole = [policy], Recipe(given.policy)
        if self._may_inline_before_link(policy, founded):
            fresh.append(policy.changed(prelink="policy"))
        as_given = len(fresh) - 1 if whole.prelink == "all" else 0
        reaches = self.choices(policy).reaches
        if any(map(reaches, whole.code_networks.values())) and whole.network:
            fresh.append(heuristic.changed(codegen=True))
        earlier = [recipe for recipe in earlier if recipe != policy]
        builds = self._build([*earlier, *fresh], founded)
        untuned, kept = builds[len(earlier) + as_given], builds[: len(earlier)]
        if not any(b and b.size.flash <= founded.size.flash for b in builds):
            note("The policy alone does not help here, so LLVM's inliner is tried.")
            builds += self._build([heuristic], founded)
        if not any(builds):
            raise UserError(
                "Nothing builds with the plugin loaded. See the reasons above."
            )
        # Of equals, a tuning that the user already has comes first.
        ranked = sorted(filter(None, builds), key=lambda built: built.size.flash)
        if not any(built is ranked[0] for built in kept):
            ranked = self._with_fewer_networks(ranked[0]) + ranked
        for recipe, built in zip(earlier, kept, strict=True):
            lines = (recipe.tuning or Tuning()).num_lines
            if lines and built is not ranked[0] and recipe != ranked[0].recipe:
                warn(f"a tuning of {lines:,} lines no longer helps, and is not used.")
        is_earlier = any(built is ranked[0] for built in kept)
        if is_earlier and not self.builder.selection.left_out:
            ranked[0] = _without_stale_lines(ranked[0])
        return Start(ranked, is_earlier, founded, untuned)

    def _with_fewer_networks(self, best: Built) -> list[Built]:
        """Leaves out the policy's networks one by one. Returns the gains, last first.

        Without the network for links, the one for compiles acts in the link too.
        """
        recipe, gains = best.recipe, list[Built]()
        assert recipe.policy
        choices, networks = self.choices(recipe), recipe.code_networks
        names = [n for n in networks if recipe.network and choices.reaches(networks[n])]
        has_choice = recipe.policy.layers and not recipe.policy.shapes_compiles
        if recipe.network and best.plan.lto_programs and has_choice:
            names += recipe.policy.others.keys() & {LINK_INLINING}
        self.budget.build_seconds = self.budget.batched_seconds = self.seconds_for(best)
        affordable = self.budget.batch_of(_PARTS * len(names), best.plan.trial_cost, 0)
        for name in names[::-1][: affordable // _PARTS]:
            assert best.recipe.policy
            fewer = Recipe(best.recipe.policy.without(name), best.recipe.tuning)
            (built,) = self._build([fewer], best)
            if built and built.size.flash < best.size.flash:
                note(f"The policy does better here without its network for {name}.")
                gains.insert(0, best := built)
        return gains

    def seconds_for(self, built: Built) -> float:
        """The wall time of another build like this one."""
        compiles = sum(c.seconds for c in built.compiles.values() if c.job.record)
        workers = max(self.builder.collector.pool.num_workers, 1)
        return compiles / workers + sum(link.seconds for link in built.links.values())

    def _may_inline_before_link(self, recipe: Recipe, founded: Built) -> bool:
        plan, policy = founded.plan, recipe.policy
        return bool(
            self.choices(recipe).scope.has_build_flags
            and not self.ported
            and any(module.is_lto_source for module in plan.modules)
            and policy
            and policy.layers
            and not (policy.link_only or policy.shapes_compiles or recipe.left)
            and 4 * plan.cost(plan.modules) <= self.budget.compiles_left
        )

    def _founded(self, banned: Collection[str]) -> Built:
        founded = self.ported() if self.ported else self.baseline
        for name in FOUNDATIONS:
            is_banned = ban_of("flag", name) in banned
            if is_banned or name not in self.choices(founded.recipe).flags():
                continue
            if name == "no-lto":
                return self._with_or_without_lto(founded)
            recipe = self._founding(founded, name)
            built = self.builder.build(recipe, founded, cached=True)
            if isinstance(built, Failed):
                note(f"'flag {name}' is not used, since {built}")
            elif built.size.flash < founded.size.flash:
                founded = built
        return founded

    def _founding(self, founded: Built, flag: str) -> Recipe:
        return self.limited(with_flags(founded.recipe, [flag]).leaving(self.left))

    def _with_or_without_lto(self, founded: Built) -> Built:
        """LTO makes some programs larger. It also lets more of their code be shared."""
        seconds = sum(
            each.seconds
            for each in (*founded.compiles.values(), *founded.links.values())
        )
        workers = max(self.builder.collector.pool.num_workers, 1)
        if (
            founded.recipe.adds_lto
            # Hot code would lose the inlining between its files.
            or self.left
            or (founded.recipe.hot and "for-size" in founded.recipe.flags)
            or _PARTS * seconds / workers > self.budget.seconds_left
        ):
            return founded
        # Like the user's own build, these do not count as compiles.
        builder = self.builder.on(self.builder.collector.branch())
        recipe = self._founding(founded, "no-lto")
        plain = builder.build(recipe, founded, cached=True)
        if isinstance(plain, Failed) or plain.size.flash >= founded.size.flash:
            return founded

        def shared_bytes(built: Built) -> int:
            sharing = self.choices(built.recipe).flags().keys() & _SHARING_FLAGS
            shared = builder.build(
                with_unshared(with_flags(built.recipe, sharing), built),
                built,
                cached=True,
            )
            return (shared if isinstance(shared, Built) else built).size.flash

        return min(founded, plain, key=shared_bytes)

    def _build(self, recipes: Sequence[Recipe], base: Built) -> list[Built | None]:
        builds = self.builder.build_all(
            recipes, base, record=True, cached=True, optimized=True
        )
        for built in builds:
            if isinstance(built, Failed):
                note(f"One starting point is rejected, since {built}")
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
