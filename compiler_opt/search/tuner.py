"""The tuning loop: plan trials, measure their moves, confirm, save."""

import dataclasses
import math
import time
from pathlib import Path

import numpy as np

from compiler_opt.base.claims import claim_directory
from compiler_opt.base.console import note, progress, warn
from compiler_opt.base.errors import UserError
from compiler_opt.base.files import digest
from compiler_opt.build.baseline import build_baseline
from compiler_opt.build.builder import Builder
from compiler_opt.build.built import Built, Failed
from compiler_opt.build.collector import Collector
from compiler_opt.corpus.selection import Selection
from compiler_opt.llvm.sizes import Size
from compiler_opt.problems.inlining.calls import Namer
from compiler_opt.problems.inlining.trials import Move, Result, results_of
from compiler_opt.recipe.recipe import Recipe
from compiler_opt.recipe.storage import policy_hash
from compiler_opt.recipe.tuning import Tuning, format_rule, format_tuning, parse_rule
from compiler_opt.search.confirming import choose, confirm, with_moves
from compiler_opt.search.folder import Search, TuningFolder
from compiler_opt.search.moves import Experience, Moves
from compiler_opt.search.start import choose_start, in_links_only

# Trials share a confirmation, but more of their savings clash the more there are.
_TRIALS_A_ROUND = 4
_BUILDS_TO_CONFIRM = 2


@dataclasses.dataclass(frozen=True)
class Limits:
    max_minutes: float = math.inf
    max_compiles: float = math.inf


def tune(
    selection: Selection,
    collector: Collector,
    recipe: Recipe,
    root: Path,
    budget: Limits,
    seed: int,
) -> None:
    with claim_directory(root, "--output_dir"):
        tuner = _Tuner(selection, collector, recipe, TuningFolder(root), budget, seed)
        try:
            while not (reason := tuner.run_one_round()):
                pass
            note(f"Stopped: {reason}.")
        finally:
            tuner.show_verdict()


class _Tuner:
    def __init__(
        self,
        selection: Selection,
        collector: Collector,
        given: Recipe,
        folder: TuningFolder,
        budget: Limits,
        seed: int,
    ) -> None:
        self._collector, self._folder = collector, folder
        self._budget, self._seed, self._has_shown_failure = budget, seed, False
        self._builder = builder = Builder(selection, collector)
        builder.check_recipe(
            dataclasses.replace(given, tuning=given.tuning or Tuning())
        )
        assert given.policy
        self._policy, self._clock = given.policy, time.monotonic()
        counted = {
            name for program in builder.plan.programs for name in program.modules
        }
        modules = [module for module in selection.modules if module.name in counted]
        subject = digest(
            collector.compiler.capabilities.clang.identity,
            policy_hash(given.policy),
            str(seed),
            *selection.patterns,
            *(module.digest for module in modules),
        )
        old, links = folder.old_tuning(), builder.plan.links_digest
        search = old and folder.search_to_resume(subject, links, old)
        needed = (
            3 + len({format_tuning(t) for t in (old, given.tuning) if t and t.rules})
        ) * len(modules)
        if not search and needed > budget.max_compiles:
            raise UserError(
                f"The start takes {needed} compiles or more. Raise --max_compiles."
            )
        note(f"Building {len(modules)} modules with and without the policy...")
        baseline = build_baseline(builder)
        for caveat in baseline.caveats:
            warn(caveat)
        self._baseline, self._is_faithful = baseline.built, baseline.is_faithful
        if not (old and search and self._resume(search, old)):
            self._start(subject, given, old)
        self._namer = Namer(self._best)
        self._tried = folder.tried(self._search)
        self._save()

    def _resume(self, search: Search, old: Tuning) -> bool:
        """False if the tuning no longer builds."""
        builder, started = self._builder, time.monotonic()
        recipe = Recipe(self._policy, in_links_only(old, builder))
        built = builder.build(recipe, self._baseline, record=True, cached=True)
        if isinstance(built, Failed):
            return False
        note(f"Resuming {self._folder.root} after round {search.rounds}.")
        self._build_seconds = time.monotonic() - started
        self._folder.keep_tuning_unless(format_tuning(old))
        if search.links is None:  # Version 1, whose sizes may be of another link.
            alone = Recipe(self._policy, in_links_only(Tuning(), builder))
            untuned = builder.build_mending(alone, self._baseline, cached=True)
            self._note_start(search, untuned if isinstance(untuned, Built) else None)
        self._best, self._search = built, search
        self._collector.compiles = search.compiles
        return True

    def _start(self, subject: str, given: Recipe, old: Tuning | None) -> None:
        folder, started = self._folder, time.monotonic()
        before = self._collector.compiles
        start = choose_start(
            self._builder, self._baseline, given, old, self._budget.max_compiles
        )
        builds = max((self._collector.compiles - before) / self._trial_cost, 1)
        self._build_seconds = (time.monotonic() - started) / builds
        self._best = start.built
        self._search = Search(subject, 0, None, 0, self._baseline.is_estimate)
        self._note_start(self._search, start.untuned)
        folder.keep_tuning_unless(format_tuning(self._result()[0].tuning or Tuning()))
        self._save()  # First, so that a kill leaves a folder that is plainly ours.
        end = folder.begin_moves(self._collector.compiler.capabilities.features)
        self._search.tried_from = self._search.tried_to = end

    def _note_start(self, search: Search, untuned: Built | None) -> None:
        search.links, plain = self._builder.plan.links_digest, self._baseline.size
        search.baseline_bytes, search.baseline_flash_bytes = plain.text, plain.flash
        search.untuned_bytes = untuned.size.text if untuned else None
        search.untuned_flash_bytes = untuned.size.flash if untuned else None

    @property
    def _trial_cost(self) -> int:
        builder = self._builder
        return builder.cost([m for m in builder.plan.modules if not m.is_lto_source])

    def run_one_round(self) -> str | None:
        """Returns the reason to stop, if there is one."""
        search, base, builder = self._search, self._best, self._builder
        count, limit = self._affordable_trials()
        if count < 1:
            return f"reached {limit}"
        experience = Experience(search.experience)
        promising = set(map(parse_rule, search.promising))
        rng = np.random.default_rng([self._seed, search.rounds])
        tried = {
            rule: seen for rule, seen in self._tried.items() if rule not in promising
        }
        moves = Moves(base, self._policy, self._namer, tried)
        trials = moves.plan(count, experience, promising, rng)
        if not trials:
            return "no move helps any more"

        started = time.monotonic()
        recipes = [with_moves(base, trial) for trial in trials]
        builds = builder.build_all(recipes, base, record=True)
        results = [
            r for each in zip(trials, builds, strict=True) for r in self._measure(*each)
        ]
        self._build_seconds = (time.monotonic() - started) / len(trials)
        for result in results:
            for move in result.moves:
                experience.add(move.kind, result.saved_bytes / len(result.moves))

        chosen, clashing = choose(results)
        self._best = confirm(builder, base, chosen, self._namer, self._can_afford)

        promising -= {move.rule for trial in trials for move in trial}
        if self._best is not base:
            promising |= {move.rule for result in clashing for move in result.moves}
        search.promising = sorted(format_rule(*rule) for rule in promising)
        search.rounds += 1
        self._save()
        self._show_round(sum(map(len, trials)))
        return None

    def _measure(self, trial: list[Move], build: Built | Failed) -> list[Result]:
        measured = isinstance(build, Built)
        if isinstance(build, Built):
            results = results_of(self._best, build, trial, self._namer)
        else:
            if not self._has_shown_failure:
                note(f"A trial is rejected, as any like it will be, since {build}")
            self._has_shown_failure = True
            # The better half gets another chance, among other moves.
            trial = trial[len(trial) // 2 :]
            results = [Result(trial, 0, frozenset())]
        self._search.tried_to = self._folder.add_moves(self._best, results, measured)
        for move in trial:
            self._tried.setdefault(move.rule, set()).add(move.situation)
        return results

    def _can_afford(self, compiles: int, has_result: bool) -> bool:
        # Running a little late is better than losing a whole round.
        spent = self._search.seconds + time.monotonic() - self._clock
        if has_result and spent + self._build_seconds > 60 * self._budget.max_minutes:
            return False
        return self._collector.compiles + compiles <= self._budget.max_compiles

    def _affordable_trials(self) -> tuple[int, str]:
        """How many trials fit, with their confirmation, and the tighter budget."""
        budget = self._budget
        seconds = 60 * budget.max_minutes - self._search.seconds
        compiles = budget.max_compiles - self._collector.compiles
        builds, limit = min(
            (
                seconds / max(self._build_seconds, 1e-3),
                f"--max_minutes={budget.max_minutes:g}",
            ),
            (
                compiles / self._trial_cost,
                f"--max_compiles={budget.max_compiles:g}",
            ),
        )
        return int(min(builds - _BUILDS_TO_CONFIRM, _TRIALS_A_ROUND)), limit

    def _save(self) -> None:
        search, now = self._search, time.monotonic()
        search.seconds += now - self._clock
        self._clock = now
        search.compiles = self._collector.compiles
        recipe, size = self._result()
        search.policy_bytes, search.policy_flash_bytes = size.text, size.flash
        search.history[search.rounds :] = [(search.compiles, self._best.size.text)]
        self._folder.save(recipe, search)

    def _result(self) -> tuple[Recipe, Size]:
        """What the folder holds, which is never larger than the user's own build."""
        best, plain = self._best, self._baseline.size
        if best.recipe.changes_code and best.size.flash <= plain.flash:
            return best.recipe, best.size
        # With no rules over the heuristic, the plugin stands aside altogether.
        stack_bytes = best.recipe.stack_bytes
        return Recipe(
            self._policy, Tuning(over_heuristic=True, stack_bytes=stack_bytes)
        ), plain

    def _show_round(self, num_moves: int) -> None:
        search = self._search
        saving = search.saving.versus(self._builder.selection.baseline_name)
        so_far = progress(search.rounds, search.compiles, search.seconds)
        note(f"{so_far}  {num_moves:6,} moves tried  {saving}")

    def show_verdict(self) -> None:
        search, plain = self._search, self._builder.selection.baseline_name
        what = "estimated linked size" if search.is_estimate else "linked size"
        if self._is_faithful:
            print(f"The {what} is {search.saving.versus(plain)}.")
        else:
            print("No saving can be given, since these relinks differ from your build.")
        untuned = search.untuned_flash_bytes
        print(f"  no policy:    {search.saving.before:11,} bytes of text + data")
        print(
            f"  policy alone: {f'{untuned:11,} bytes' if untuned else 'does not build'}"
        )
        print(f"  tuned:        {search.saving.after:11,} bytes")
        print(f"Policy: {self._folder.root}")
