"""How a run went, in `summary.json` and in words."""

from pathlib import Path
from typing import Any

from compiler_opt.base.console import note, progress, show
from compiler_opt.base.errors import some_of
from compiler_opt.build.comparison import Comparison
from compiler_opt.corpus.selection import Selection
from compiler_opt.recipe.policy import CODE_PROBLEMS, INLINING
from compiler_opt.recipe.storage import GREEDY_POLICY_DIR, policy_hash
from compiler_opt.rl.data.evaluator import Evaluation
from compiler_opt.rl.state.checkpoint import State
from compiler_opt.rl.state.run_directory import PLOT_FILE
from compiler_opt.stored.formats import SUMMARY_FORMAT


def _problem(state: State) -> str:
    return state.identity.settings.get("train_eval.problem", INLINING)


def _measured_on(state: State, corpus: Selection) -> str:
    best = state.best_evaluation
    if _problem(state) in CODE_PROBLEMS:
        return (
            f"code and tables of the functions in {len(state.evaluated)} shards. "
            "`compiler-opt evaluate` gives the size of the links"
        )
    if best.by_builds:
        kind = "partly estimated" if best.is_estimate else "real"
        return f"size of the programs, by {kind} links"
    return (
        f"estimated linked size of {len(state.evaluated)} of the corpus's "
        f"{len(corpus.modules)} modules, {len(state.held_out)} of them held out from "
        "training; shared functions count once a program"
    )


def summarize(
    state: State, corpus: Selection, stop_reason: str | None
) -> dict[str, Any]:
    best = state.best_evaluation
    return {
        **SUMMARY_FORMAT.header,
        **best.total.fields(),
        "problem": _problem(state),
        "is_estimate": best.is_estimate,
        "measured_on": _measured_on(state, corpus),
        "held_out": {
            **best.held_out.fields(),
            "modules": state.held_out,
            "programs": best.held_out_programs,
        },
        "strong_build_saved_percent": best.strong_bytes
        and Comparison(best.judged.before, best.strong_bytes).saved_percent,
        "data_paths": [str(each.root) for each in corpus.corpora],
        "programs": corpus.patterns,
        "compiler": state.identity.settings["compiler"],
        "policy_hash": policy_hash(state.best),
        "best_round": state.best_round,
        "rounds": state.round,
        "compiles": state.compiles,
        "seconds": round(state.seconds, 1),
        "workers_busy": round(state.busy_seconds / (state.worker_seconds or 1), 3),
        "stop_reason": stop_reason,
        "set_aside": state.set_aside,
        "failed_under_policy": best.failed,
    }


def show_round(state: State, corpus: Selection, evaluation: Evaluation | None) -> None:
    line = progress(state.round, state.compiles, state.seconds)
    if evaluation and evaluation.failed:
        line += f"  no size, since {some_of(evaluation.failed)} failed"
    elif evaluation:
        line += f"  {evaluation.total.versus(corpus.baseline_name)}"
        if state.held_out:
            line += f"; held out: {evaluation.held_out.saved_percent:.2f}% saved"
        if evaluation is state.best_evaluation:
            line += "  (best)"
    note(line)


def show_verdict(state: State, corpus: Selection, root: Path) -> None:
    best, plain = state.best_evaluation, corpus.baseline_name
    if best.failed:
        show(
            f"No policy has a size: {some_of(best.failed)} failed under each one. Keep "
            f"{plain} for this code, or see the warnings above."
        )
        return
    if best.total.saved_bytes > 0:
        show(f"The best policy, from round {state.best_round}, is {best.total}.")
    else:
        show(
            f"Nothing beat {plain}: the best policy is {best.total}. Keep {plain} for "
            "this code, or train for longer."
        )
    show(f"  without it: {best.total.before:11,} bytes")
    show(f"  with it:    {best.total.after:11,} bytes")
    kind = "" if _problem(state) in CODE_PROBLEMS else " text + data:"
    show(f"  This is{kind} the {_measured_on(state, corpus)}.")
    if programs := some_of(best.held_out_programs):
        show(f"  On code that it never saw ({programs}), the link is {best.held_out}.")
    elif state.held_out:
        show(f"  The held-out modules alone are estimated to be {best.held_out}.")
    if best.strong_bytes:
        against = Comparison(best.strong_bytes, best.judged.after)
        show(
            f"  {'That link' if programs else 'The whole'} is "
            f"{against.versus('the strong build')}, which has LTO, section GC and "
            "folding, and no policy."
        )
    if (root / PLOT_FILE).exists():
        show(f"Learning curve: {root / PLOT_FILE}")
    show(f"Policy: {root / GREEDY_POLICY_DIR}")
