"""Builds a selection with and without a recipe, and compares every part."""

import collections
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from compiler_opt.base.console import note
from compiler_opt.base.errors import UserError, some_of
from compiler_opt.binary.call_graph import CallGraph
from compiler_opt.binary.image import lasting_name
from compiler_opt.binary.sizes import Size
from compiler_opt.build.baseline import build_baseline
from compiler_opt.build.builder import Builder
from compiler_opt.build.built import Built, Failed
from compiler_opt.build.collector import Collector
from compiler_opt.build.comparison import Comparison
from compiler_opt.build.image_check import ImageCheck
from compiler_opt.build.runnable import write_programs
from compiler_opt.corpus.corpus import NO_PROGRAM
from compiler_opt.corpus.links import Program
from compiler_opt.corpus.selection import Selection
from compiler_opt.plugin.flags import unapplied
from compiler_opt.recipe.recipe import Recipe
from compiler_opt.recipe.storage import policy_hash
from compiler_opt.recipe.trace import applied_rules
from compiler_opt.report.footprint import Footprints, measure_footprints
from compiler_opt.report.measurement import Measurement, ProgramSizes, TuningUse
from compiler_opt.report.stacks import StackOptions
from compiler_opt.report.treatment import treatments_in
from compiler_opt.toolchain.demangle import demangled, short_names
from compiler_opt.toolchain.link_line import is_lld


def measure_recipe(
    selection: Selection,
    collector: Collector,
    recipe: Recipe,
    output_dir: Path | None = None,
    *,
    explains: bool = False,
    other_symbols: Iterable[str] = (),
    stack: StackOptions | None = None,
) -> Measurement:
    """`output_dir` gets the relinked programs, under baseline/ and policy/.

    With `explains`, it finds out what was done to each function.
    """
    builder = Builder(selection, collector, keeps_programs=True)
    if is_changed := recipe != Recipe():
        builder.check_recipe(recipe)
    ways = " with and without the policy" * is_changed
    note(f"Compiling {len(builder.plan.modules)} modules{ways}...")
    baseline = build_baseline(builder)
    before = baseline.built
    records = bool(recipe.rules or (explains and recipe.inlines))
    after = builder.build(recipe, before, record=records, cached=True)
    if isinstance(after, Failed):
        raise UserError(
            f"The programs build without the policy, but not with it. {after}\nIf it "
            "timed out, raise --compilation_timeout. Otherwise, `compiler-opt tune` "
            "searches only among builds that work."
        )
    if output_dir:
        write_programs(builder, before, output_dir / "baseline")
        write_programs(builder, after, output_dir / "policy")
    clang = collector.compiler.capabilities.clang
    check = ImageCheck(before, lambda file: CallGraph(file.path.read_bytes()))
    harms = [f"With the policy, {harm.reason}." for harm in check.harms(after)]
    caveats = [*baseline.caveats, *_unreached(builder, recipe), *harms]
    rows = [(program, before, after, True) for program in after.programs]
    rows += _uncounted(builder, recipe, caveats)
    tuning = None
    if recipe.tuning:
        traces = (outcome.trace for outcome in after.recorded.values())
        applied = (
            len(applied_rules(traces)) + len(after.applied_steps) + len(recipe.flags)
        )
        tuning = TuningUse(recipe.tuning.num_lines, applied)
        if tuning.lines and not tuning.applied:
            caveats.append("No line of the tuning applies. Is it another program's?")
    changed = _changed_functions(before, after)
    programs = (link.file.path.read_bytes() for link in before.links.values())
    stack = (stack or StackOptions()).for_programs(programs, clang)
    footprints = {
        name: measure_footprints(before.links[name], link, clang, stack, caveats)
        for name, link in after.links.items()
    }
    sides = (side for each in footprints.values() for side in (each.before, each.after))
    treatments = treatments_in(after) if explains else {}
    named = (item.name for side in sides for item in side.symbols)
    symbols = sorted({*named, *changed, *treatments, *other_symbols} - {""})
    names = dict(zip(symbols, demangled(symbols, clang), strict=True))
    return Measurement(
        compiler=clang.identity,
        policy=_hash_of(recipe),
        programs=[_program_sizes(*row, footprints.get(row[0].name)) for row in rows],
        modules=_by_saving({n: c for row in rows for n, c in _module_sizes(*row[:3])}),
        functions={names[symbol]: size for symbol, size in changed.items()},
        names=names,
        short_names=dict(zip(symbols, short_names(symbols, clang), strict=True)),
        treatments=treatments,
        caveats=list(dict.fromkeys(caveats)),
        tuning=tuning,
        is_faithful=baseline.is_faithful,
        is_harmed=bool(harms),
        is_rust=builder.plan.is_rust,
        takes_link_flags=not recipe.selects_lld
        or all(is_lld(p.link.linker) for p in after.programs if p.link),
    )


def linked_programs(
    selection: Selection, collector: Collector, recipe: Recipe
) -> dict[str, bytes]:
    built = Builder(selection, collector, keeps_programs=True).build(
        recipe, cached=True
    )
    if isinstance(built, Failed):
        raise UserError(f"The programs do not build. {built}")
    return {name: link.file.path.read_bytes() for name, link in built.links.items()}


def _hash_of(recipe: Recipe) -> str:
    if recipe.policy:
        return policy_hash(recipe.policy)
    return recipe.foreign.digest if recipe.foreign else ""


def _unreached(builder: Builder, recipe: Recipe) -> Iterator[str]:
    """Where the figure is not that of the two lists of flags."""
    plan, has_plugin = builder.plan, bool(builder.collector.compiler.plugin)
    if left_out := unapplied(recipe, plan.llvm_major, has_plugin):
        yield left_out
    if any(module.is_distributed for module in plan.modules):
        yield (
            "clang ignores plugins in distributed ThinLTO. These sizes are for "
            "`compiler-opt launch` on each -fthinlto-index compile, with no flag on "
            "the compiles that make their bitcode."
        )
    if plan.has_fixed_code and recipe.compile_arguments:
        yield (
            "The corpus cannot compile its code for speed again, so these sizes leave "
            "out what the tuning's flags do to that. Capture again."
        )
    bare = [p.name for p in plan.lto_programs if not plan.has_sources(p)]
    if bare and recipe.before_link.changes_code:
        yield (
            f"The corpus lacks the sources of the bitcode in {some_of(bare)}, so these "
            "sizes are for no flag on its LTO compiles. Capture again to measure that."
        )


def _uncounted(
    builder: Builder, recipe: Recipe, caveats: list[str]
) -> list[tuple[Program, Built, Built, bool]]:
    """The modules that no link took in. Their failure spoils no figure that counts."""
    selection, counted = builder.selection, builder.plan.programs
    if recipe.flags:  # They may need a link.
        recipe = recipe.changed(flags=frozenset())
    programs = [
        p for c in selection.corpora for p in c.all_programs if p not in counted
    ]
    if not programs:
        return []
    loose = selection.as_estimate({name for p in programs for name in p.modules})
    builds = Builder(loose, builder.collector).build_all(
        [Recipe(), recipe], cached=True
    )
    before, after = builds
    if isinstance(before, Built) and isinstance(after, Built):
        return [(program, before, after, False) for program in programs]
    failed = next(build for build in builds if isinstance(build, Failed))
    caveats.append(f"There is no row for {NO_PROGRAM}, since {failed}")
    return []


def _program_sizes(
    program: Program,
    before: Built,
    after: Built,
    counted: bool,
    footprints: Footprints | None,
) -> ProgramSizes:
    def objects(built: Built) -> Size:
        return Size.total(part.size.whole for part in built.parts_of(program).values())

    linked = Comparison.of(before.size_of(program), after.size_of(program))
    return ProgramSizes(
        program.name,
        objects=Comparison.of(objects(before), objects(after)),
        estimate=Comparison.of(before.estimate_of(program), after.estimate_of(program)),
        linked=linked if program.link else None,
        counted=counted,
        footprints=footprints,
    )


def _module_sizes(
    program: Program, before: Built, after: Built
) -> Iterator[tuple[str, Comparison]]:
    old, new = (
        {name: part.size.whole for name, part in built.parts_of(program).items()}
        for built in (before, after)
    )
    for name in old | new:
        yield name, Comparison.of(old.get(name, Size()), new.get(name, Size()))


def _changed_functions(before: Built, after: Built) -> dict[str, Comparison]:
    old, new = _function_bytes(before), _function_bytes(after)
    names = (name for name in old | new if old[name] != new[name])
    return _by_saving({name: Comparison(old[name], new[name]) for name in names})


def _function_bytes(built: Built) -> collections.Counter[str]:
    found: collections.Counter[str] = collections.Counter()
    for program in built.programs:
        functions = built.functions_of(program)
        files = (
            [functions]
            if program.link
            else [p.size.functions for p in built.parts_of(program).values()]
        )
        # Of a function's several names, the last in order stands for it.
        names = {
            n
            for each in files
            for n in {each[n].place: n for n in sorted(each)}.values()
        }
        for name in names:
            found[lasting_name(name)] += functions[name].bytes
    return found


def _by_saving(sizes: Mapping[str, Comparison]) -> dict[str, Comparison]:
    return dict(sorted(sizes.items(), key=lambda item: (-item[1].saved_bytes, item[0])))
