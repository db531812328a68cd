"""Chooses what a search starts from: the policy, the heuristic or an earlier tuning."""

import dataclasses

from compiler_opt.base.console import note, warn
from compiler_opt.base.errors import UserError
from compiler_opt.build.builder import Builder
from compiler_opt.build.built import Built, Failed
from compiler_opt.recipe.recipe import Recipe
from compiler_opt.recipe.trace import applied_rules
from compiler_opt.recipe.tuning import Tuning


@dataclasses.dataclass(frozen=True)
class Start:
    built: Built
    # The policy alone, unless that fails to build.
    untuned: Built | None


def in_links_only(tuning: Tuning, builder: Builder) -> Tuning:
    """Under LTO, rules that stay out of the compiles make a trial just one link."""
    if builder.plan.lto_programs and tuning.prelink in (None, "all"):
        return dataclasses.replace(tuning, prelink="heuristic")
    return tuning


def choose_start(
    builder: Builder,
    baseline: Built,
    given: Recipe,
    old: Tuning | None,
    max_compiles: float,
) -> Start:
    """`given` has the policy, and `old` is the tuning that the folder already holds."""
    earlier = [
        in_links_only(tuning, builder) for tuning in (old, given.tuning) if tuning
    ]
    stack_bytes = (earlier[0] if earlier else Tuning()).stack_bytes
    alone = in_links_only(Tuning(stack_bytes=stack_bytes), builder)

    def build(tuning: Tuning) -> Built | None:
        recipe = dataclasses.replace(given, tuning=tuning)
        result = builder.build_mending(recipe, baseline, record=True, cached=True)
        if isinstance(result, Failed):
            note(f"One start is rejected, since {result}")
            return None
        return result

    untuned = build(alone)
    fresh = [untuned]
    plan, collector = builder.plan, builder.collector
    if (
        any(module.is_lto_source for module in plan.modules)
        and Recipe(given.policy).before_link.changes_code
        and collector.compiles + 2 * builder.cost(plan.modules) <= max_compiles
    ):
        fresh.append(untuned := build(dataclasses.replace(alone, prelink="policy")))
    if not any(built and built.size.flash <= baseline.size.flash for built in fresh):
        note("The policy alone does not help this code, so LLVM's heuristic is tried.")
        fresh.append(build(dataclasses.replace(alone, over_heuristic=True)))
    kept = [(tuning, build(tuning)) for tuning in earlier if tuning != alone]
    # Of equals, a tuning that the user already has stays.
    builds = [built for built in (*(b for _, b in kept), *fresh) if built]
    if not builds:
        raise UserError("Nothing builds with the plugin loaded. See the reasons above.")
    best = min(builds, key=lambda built: built.size.flash)
    for tuning, built in kept:
        if tuning.rules and tuning != best.recipe.tuning and built is not best:
            warn(
                f"a tuning of {len(tuning.rules):,} lines no longer helps, and is not "
                "used."
            )
    if any(built is best for _, built in kept) and not builder.selection.left_out:
        best = _without_stale_rules(best)
    return Start(best, untuned)


def _without_stale_rules(built: Built) -> Built:
    tuning = built.recipe.tuning or Tuning()
    rules = tuning.sorted_rules()
    used = applied_rules(episode.trace for episode in built.episodes.values())
    if rules:
        note(f"{len(used):,} of the old tuning's {len(rules):,} lines still apply.")
    fresh = dataclasses.replace(tuning, rules=dict(rules[index] for index in used))
    return dataclasses.replace(
        built, recipe=dataclasses.replace(built.recipe, tuning=fresh)
    )
