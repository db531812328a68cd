"""The tuning loop: plan trials, measure their moves, confirm, save."""

import dataclasses
import math
import time
from pathlib import Path

import numpy as np

from compiler_opt.base.console import note, progress, warn
from compiler_opt.base.errors import UserError
from compiler_opt.base.files import digest
from compiler_opt.build.collector import Collector
from compiler_opt.corpus.selection import Selection
from compiler_opt.problems.inlining.calls import Namer
from compiler_opt.problems.inlining.trials import Move, Result, results_of
from compiler_opt.recipe.policy import Policy
from compiler_opt.recipe.storage import policy_hash
from compiler_opt.recipe.trace import applied_rules
from compiler_opt.recipe.tuning import Tuning, format_rule, parse_rule
from compiler_opt.rl.evaluator import Comparison
from compiler_opt.rl.run_directory import claim_directory
from compiler_opt.search.build import Build, Builder
from compiler_opt.search.confirming import choose, confirm, with_moves
from compiler_opt.search.folder import Search, TuningFolder
from compiler_opt.search.moves import Experience, Moves

# Trials share a confirmation, but more of their savings clash the more there are.
_TRIALS_A_ROUND = 4
_BUILDS_TO_CONFIRM = 2


@dataclasses.dataclass(frozen=True)
class Budget:
    max_minutes: float = math.inf
    max_compiles: float = math.inf


def tune(
    selection: Selection,
    collector: Collector,
    policy: Policy,
    root: Path,
    budget: Budget,
    seed: int,
) -> None:
    with claim_directory(root, "--output_dir"):
        tuner = _Tuner(selection, collector, policy, TuningFolder(root), budget, seed)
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
        policy: Policy,
        folder: TuningFolder,
        budget: Budget,
        seed: int,
    ) -> None:
        self._collector, self._folder = collector, folder
        self._budget, self._seed = budget, seed
        self._policy = dataclasses.replace(policy, tuning=None)
        self._builder = Builder(selection, collector, self._policy)
        self._clock = time.monotonic()
        subject = digest(
            collector.compiler.capabilities.clang.identity,
            policy_hash(policy),
            str(seed),
            *selection.patterns,
            *(module.digest for module in self._builder.modules),
        )
        old = folder.old_tuning() or policy.tuning
        if old and (search := folder.search_to_resume(subject, old)):
            note(f"Resuming {folder.root} after round {search.rounds}.")
            self._best, self._search = self._builder.first(old), search
            self._build_seconds = time.monotonic() - self._clock
            collector.compiles = search.compiles
        else:
            self._start(subject, old, policy.tuning)
            self._save()  # First, so that a kill leaves a folder that is plainly ours.
            end = folder.begin_moves(collector.compiler.capabilities.features)
            self._search.tried_from = self._search.tried_to = end
        self._namer = Namer(self._best)
        self._tried = folder.tried(self._search)
        self._save()

    def _start(self, subject: str, old: Tuning | None, given: Tuning | None) -> None:
        """Begins from the smallest of the policy, the heuristic and an old tuning."""
        builder = self._builder
        tunings = [Tuning()]
        for tuning in (old, given):
            tunings += [tuning] if tuning and tuning not in tunings else []
        needed = (len(tunings) + 2) * len(builder.modules)
        if needed > self._budget.max_compiles:
            raise UserError(
                f"The start takes up to {needed} compiles. Raise --max_compiles."
            )
        note(f"Building {len(builder.modules)} modules with and without the policy...")
        baseline = builder.first(None).total
        builds = [builder.first(tuning) for tuning in tunings]
        self._build_seconds = (time.monotonic() - self._clock) / (len(builds) + 1)
        if builds[0].total > baseline:
            note(
                "The policy alone makes this code larger, so LLVM's heuristic is tried."
            )
            builds.append(builder.first(Tuning(over_heuristic=True)))
        # Of equals, a tuning that the user already has stays.
        self._best = min(reversed(builds), key=lambda build: build.total)
        is_old = any(self._best is build for build in builds[1 : len(tunings)])
        if old and old.rules and not is_old:
            kept = self._folder.set_aside(old)
            warn(f"the old tuning no longer helps, and is set aside as {kept}.")
        elif old and old.rules:
            self._drop_stale_rules()
        total = self._best.total
        self._search = Search(
            subject, baseline, builds[0].total, total, builder.is_estimate
        )

    def _drop_stale_rules(self) -> None:
        tuning = self._best.tuning or Tuning()
        rules = tuning.sorted_rules()
        used = applied_rules(episode.trace for episode in self._best.episodes.values())
        note(f"{len(used):,} of the old tuning's {len(rules):,} lines still apply.")
        fresh = dataclasses.replace(tuning, rules=dict(rules[index] for index in used))
        self._best = dataclasses.replace(self._best, tuning=fresh)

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
        builds = builder.variations(base, [with_moves(base, trial) for trial in trials])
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

    def _measure(self, trial: list[Move], build: Build | None) -> list[Result]:
        if build:
            results = results_of(self._best, build, trial, self._namer)
        else:
            # The better half gets another chance, among other moves.
            trial = trial[len(trial) // 2 :]
            results = [Result(trial, 0, frozenset())]
        self._search.tried_to = self._folder.add_moves(self._best, results, bool(build))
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
            (seconds / self._build_seconds, f"--max_minutes={budget.max_minutes:g}"),
            (
                compiles / len(self._builder.modules),
                f"--max_compiles={budget.max_compiles:g}",
            ),
        )
        return int(min(builds - _BUILDS_TO_CONFIRM, _TRIALS_A_ROUND)), limit

    def _save(self) -> None:
        search, now = self._search, time.monotonic()
        search.seconds += now - self._clock
        self._clock = now
        search.compiles = self._collector.compiles
        search.policy_bytes = self._best.total
        search.history[search.rounds :] = [[search.compiles, search.policy_bytes]]
        tuning = self._best.tuning or Tuning()
        if search.policy_bytes > search.baseline_bytes:
            # With no rules over the heuristic, the plugin stands aside altogether.
            tuning, search.policy_bytes = (
                Tuning(over_heuristic=True),
                search.baseline_bytes,
            )
        self._folder.save(self._policy, tuning, search)

    def _show_round(self, num_moves: int) -> None:
        search = self._search
        saving = Comparison(search.baseline_bytes, search.policy_bytes).versus("-Oz")
        so_far = progress(search.rounds, search.compiles, search.seconds)
        note(f"{so_far}  {num_moves:6,} moves tried  {saving}")

    def show_verdict(self) -> None:
        search = self._search
        what = "estimated linked size" if search.is_estimate else "linked size"
        saving = Comparison(search.baseline_bytes, search.policy_bytes)
        print(f"The {what} is {saving.versus('-Oz')}.")
        print(f"  -Oz:          {search.baseline_bytes:11,} bytes")
        print(f"  policy alone: {search.untuned_bytes:11,} bytes")
        print(f"  tuned:        {search.policy_bytes:11,} bytes")
        print(f"Policy: {self._folder.root}")
