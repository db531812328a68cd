"""Says what a search has found, and how to use it."""

import shlex
from pathlib import Path

from compiler_opt.base.console import show, warn
from compiler_opt.base.errors import counted, some_of
from compiler_opt.build.comparison import Comparison
from compiler_opt.corpus.selection import Selection
from compiler_opt.recipe.catalogue import catalogue
from compiler_opt.recipe.recipe import Recipe
from compiler_opt.search.engine import Engine
from compiler_opt.toolchain.clang import Clang


def show_verdict(
    engine: Engine, selection: Selection, root: Path, clang: Clang
) -> None:
    search, saving = engine.search, engine.search.saving
    what = "estimated linked size" if search.is_estimate else "linked size"
    if engine.promise.doubt and not search.is_estimate:
        what += " in our copy of your link"
    if not engine.is_faithful:
        show("No saving can be given, since our links differ from your build's.")
    else:
        show(f"The {what} is {saving.versus(selection.baseline_name)}.")
    untuned = search.untuned_flash_bytes
    show(f"  as it was:    {saving.before:11,} bytes of text + data")
    show(f"  policy alone: {f'{untuned:11,} bytes' if untuned else 'does not build'}")
    show(f"  now:          {saving.after:11,} bytes")
    if engine.is_faithful and saving.saved_bytes:
        show("Saved by each kind of change:")
        for name, saved in search.shares.items():
            show(f"  {name:19}{_amount(saved, saving.before)}")
    _show_speed(engine)
    _show_withheld(engine)
    _show_port(engine)
    for name, outcome in engine.result.links.items():
        for region in outcome.memory.regions:
            show(f"In {name}, {region}.")
    if not engine.result.fits:
        show("It does NOT fit yet. Search for longer, or --allow more.")
    if engine.promise.doubt:
        warn(f"no size is promised for your own rebuild, since {engine.promise.doubt}.")
    elif engine.result.recipe.changes_code:
        way = "through the launcher" if engine.port else "with these flags"
        show(f"Your own commands, run again {way}, gave exactly this size.")
    if engine.options.check:
        show("The result passes --check.")
    if engine.port:
        _show_launcher(root)
    else:
        _show_use(engine, root, clang)
    show(f"Policy: {root}")


def _show_speed(engine: Engine) -> None:
    search, benchmark = engine.search, engine.speed.benchmark
    if not benchmark:
        how = "The functions that the tuning calls hot were kept fast."
        if not engine.options.speed.is_set:
            how = "With --max_slowdown=any, it can be much lower."
        elif engine.result.recipe.estimates_speed:
            how = "Loops and small busy functions were spared, by a guess."
        show(f"Speed was not measured. {how} --benchmark=COMMAND measures it.")
        return
    line = f"The benchmark's {benchmark.unit}: {search.slowdown:+.2f}%."
    if search.wall_time:
        line += " Its time: {:+.1f}% ± {:.1f}%.".format(*search.wall_time)
    if search.reached is not None:
        line += f" It reaches {search.reached:.0f}% of the code."
    show(line)
    if search.offers:
        show(f"What each --max_slowdown would save, and its {benchmark.unit}:")
    for offer in search.offers:
        saved = _amount(search.saving.before - offer.flash_bytes, search.saving.before)
        show(f"  {offer.budget:19}{saved}  {offer.slowdown:+6.2f}%")


def _show_port(engine: Engine) -> None:
    if not engine.port:
        return
    search, recipe = engine.search, engine.result.recipe
    if search.gcc_lto_bytes:
        saving = Comparison(search.saving.before, search.gcc_lto_bytes)
        show(f"With -flto, your GCC alone is {saving.versus('it is now')}.")
    else:
        show(
            "What -flto would save in your GCC is not known: it did not build in time."
        )
    reasons = engine.port.reasons(recipe, search.banned)
    show(
        f"clang compiles {counted(len(recipe.ported), 'file')}, and GCC {len(reasons)}."
    )
    for reason in dict.fromkeys(reasons.values()):
        names = [Path(name).name for name in reasons if reasons[name] == reason]
        show(f"  GCC keeps {some_of(names)}, since {reason}.")
    if recipe.ported and not engine.options.check:
        show(
            "Another compiler can expose undefined behaviour in your code, so test "
            "this image. With --check=COMMAND, the search runs your tests on each "
            "result."
        )


def _show_launcher(root: Path) -> None:
    launcher = shlex.join(
        ["compiler-opt", "launch", f"--policy_path={root.absolute()}", "--"]
    )
    show(f"Put this before your GCC, in compiles and links:  {launcher}")


def _show_use(engine: Engine, root: Path, clang: Clang) -> None:
    result = engine.result
    command = ["compiler-opt", "flags", f"--policy_path={root.absolute()}"]
    command.append(f"--clang={clang.path}")
    if result.plan.is_rust:
        for program in result.programs:
            if program.link and (own := program.link.rustc_bytes):
                saving = Comparison(own, result.size_of(program).flash)
                baseline = f"Cargo makes it now, at {own:,} bytes"
                show(f"{program.name} is {saving.versus(baseline)}.")
        show(f"To apply it: {shlex.join(command)} --cargo >> .cargo/config.toml")
        return
    if not (result.plan.steps and all(step.front_end for step in result.plan.steps)):
        show(f"Add to every compile line:  $({shlex.join(command)})")
    show(f"Add to the link line:       $({shlex.join([*command, '--link'])})")


def _amount(saved: int, whole: int) -> str:
    return f"{saved:9,} bytes  {100 * saved / max(whole, 1):5.2f}%"


def _show_withheld(engine: Engine) -> None:
    search, flags = engine.search, engine.choices(Recipe()).withheld_flags().values()
    classes = {*(flag.risk for flag in flags), *search.withheld}
    names = [name for name in catalogue().classes if name in classes]
    if names:
        show("What each --allow would save, and what it risks:")
    for name in names:
        amount = "not measured: no time"
        if (saved := search.withheld.get(name, 0)) is None:
            amount = "does not build"
        elif name in search.withheld:
            amount = _amount(max(saved, 0), search.saving.before)
        show(f"  {name:19}{amount:>23}  {catalogue().classes[name]}")
