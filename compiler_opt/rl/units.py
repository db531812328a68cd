"""What a run trains on: modules, and the LTO links that take decisions of their own."""

import dataclasses

from compiler_opt.base.console import note, warn
from compiler_opt.build.baseline import build_baseline
from compiler_opt.build.builder import Builder
from compiler_opt.build.built import Built
from compiler_opt.build.jobs import Unit
from compiler_opt.corpus.corpus import LARGE_CORPUS
from compiler_opt.recipe.policy import Policy
from compiler_opt.rl.settings import Settings

# The baseline, the start and the end each take a build. The rest is for learning.
_FEWEST_BUILDS = 5


@dataclasses.dataclass(frozen=True)
class Units:
    builder: Builder
    by_name: dict[str, Unit]
    # The user's own build, where real links rank the policies.
    baseline: Built | None = None
    # The unit that stands for each module of an LTO link.
    merged_into: dict[str, str] = dataclasses.field(default_factory=dict)

    @property
    def counted(self) -> list[str]:
        """Those that the real links are made of."""
        plan = self.builder.plan
        names = {m.name for m in plan.modules} | {p.lto_name for p in plan.lto_programs}
        return [name for name in self.by_name if name in names]

    def scoped(self, policy: Policy) -> Policy:
        """A policy that learns in links has learned nothing of the compiles before."""
        in_links = bool(self.builder.plan.lto_programs)
        return dataclasses.replace(policy, link_only=in_links)


def units_of(builder: Builder, settings: Settings) -> Units:
    selection, plan = builder.selection, builder.plan
    modules: dict[str, Unit] = {module.name: module for module in selection.modules}
    if not selection.has_links:
        return Units(builder, modules)
    if obstacle := _obstacle(builder, settings):
        warn(f"policies are ranked by an estimate, and not by the link: {obstacle}.")
        return Units(builder, modules)
    note("Building the programs without a policy...")
    baseline = build_baseline(builder)
    for caveat in baseline.caveats:
        warn(caveat)
    merged_into = {}
    for program in plan.lto_programs:
        modules[program.lto_name] = baseline.built.links[program.name].unit
        for module in plan.link_time_modules(program):
            merged_into[module.name] = program.lto_name
    by_name = {name: unit for name, unit in modules.items() if name not in merged_into}
    return Units(builder, by_name, baseline.built, merged_into)


def evaluation_cost(builder: Builder) -> int:
    return builder.plan.cost([m for m in builder.plan.modules if not m.is_lto_source])


def _obstacle(builder: Builder, settings: Settings) -> str | None:
    if builder.plan.lto_programs and not builder.collector.compiler.plugin:
        return "only the plugin reaches an LTO link"
    if len(builder.selection.modules) > LARGE_CORPUS:
        return f"the corpus has over {LARGE_CORPUS:,} modules; narrow it with --program"
    needed = _FEWEST_BUILDS * evaluation_cost(builder)
    if settings.max_compiles and settings.max_compiles < needed:
        return f"that needs a train_eval.max_compiles of at least {needed:,}"
    return None
