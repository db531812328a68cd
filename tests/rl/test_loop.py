"""The loop, on a real clang, with a learner that follows a script."""

import dataclasses
import errno
import itertools
import json
import os
import types

import pytest

from compiler_opt.base.claims import claim_directory
from compiler_opt.base.errors import UserError
from compiler_opt.build.workload import Workload
from compiler_opt.corpus.corpus import write_description
from compiler_opt.recipe.storage import load_policy, policy_hash
from compiler_opt.rl.data.explorers import configured_explorer
from compiler_opt.rl.loop import train
from compiler_opt.rl.settings import Settings
from compiler_opt.rl.state.history import History
from compiler_opt.rl.state.run_history import RunHistory
from tests.support import (
    Project,
    borrower,
    constant_policy,
    fill_flash,
    firmware,
    local_collector,
    run,
    script,
    sizes_in,
)

NEVER, ALWAYS = constant_policy(False), constant_policy(True)
SETTINGS = Settings(
    seed=0,
    num_policy_iterations=100,
    max_minutes=None,
    max_compiles=None,
    patience=None,
    num_modules=1,
    rollouts_per_module=2,
    moving_average_decay_rate=0.8,
    reward="linked",
    credit="move",
    deploy_policy_name="saved_collect_policy",
    weight_averaging=0,
    eval_every=1,
    num_eval_modules=8,
    held_out_fraction=0.1,
)


class ScriptedLearner:
    identity = {"network": "scripted"}
    explorer = staticmethod(configured_explorer)

    def __init__(self, *policies):
        self.policies, self.rounds, self.exported = list(policies), [], None

    def start(self, heuristic, rng):
        assert all(heuristic)

    def restore(self, policy, arrays):
        self.policies = [policy]

    def learn(self, rollouts, rng):
        self.rounds.append(rollouts)
        self.policies = self.policies[1:] or self.policies
        if self.policies[0] is KeyboardInterrupt:
            raise KeyboardInterrupt
        return {}

    def policy(self):
        return self.policies[0]

    def arrays(self):
        return {}

    def export(self, policy, root):
        self.exported = policy


def run_loop(corpus, root, learner, launcher=None, **changes):
    selection, compiler = Workload([corpus]).open()
    with local_collector(
        dataclasses.replace(compiler, launcher=launcher), 1
    ) as collector:
        train(
            selection,
            collector,
            learner,
            dataclasses.replace(SETTINGS, **changes),
            root,
        )
    return json.loads((root / "summary.json").read_text())


def test_the_best_policy_is_kept_until_a_plateau(corpus, tmp_path):
    learner = ScriptedLearner(NEVER, ALWAYS, NEVER)
    summary = run_loop(corpus, tmp_path, learner, patience=2)
    assert (summary["best_round"], summary["rounds"]) == (1, 3)
    assert "plateau" in summary["stop_reason"]
    assert (
        policy_hash(load_policy(tmp_path))
        == policy_hash(learner.exported)
        == policy_hash(ALWAYS)
    )
    assert len(summary["held_out"]["modules"]) == 1


def test_it_says_so_when_nothing_beats_oz(corpus, tmp_path, capsys):
    summary = run_loop(corpus, tmp_path, ScriptedLearner(NEVER), max_minutes=0)
    assert summary["policy_bytes"] > summary["baseline_bytes"]
    assert "max_minutes" in summary["stop_reason"]
    assert "Nothing beat -Oz" in capsys.readouterr().out


def test_max_compiles_bounds_every_run_of_clang(corpus, tmp_path):
    launcher = script(tmp_path / "count", f'echo >>{tmp_path}/runs; exec "$@"')
    options = {
        "max_compiles": 20,
        "eval_every": 50,
        "rollouts_per_module": 1,
        "credit": "module",
    }
    summary = run_loop(
        corpus, tmp_path / "run", ScriptedLearner(NEVER), str(launcher), **options
    )
    assert 10 < len((tmp_path / "runs").read_text()) <= summary["compiles"] <= 20


def test_ctrl_c_exports_the_best_so_far(corpus, tmp_path):
    learner = ScriptedLearner(NEVER, ALWAYS, KeyboardInterrupt)
    with pytest.raises(KeyboardInterrupt):
        run_loop(corpus, tmp_path, learner)
    assert policy_hash(learner.exported) == policy_hash(ALWAYS)


def test_a_module_that_keeps_failing_is_set_aside(corpus, tmp_path, capsys):
    body = f"""case "$*" in *stock.o*) [ -e {tmp_path}/run/checkpoint.npz ] && {{
        echo "error: out of cheese"; exit 1; }};; esac; exec "$@" """
    launcher = str(script(tmp_path / "flaky", body))
    options = {
        "num_policy_iterations": 3,
        "num_modules": 3,
        "held_out_fraction": 0,
        "eval_every": 9,
    }
    summary = run_loop(
        corpus, tmp_path / "run", ScriptedLearner(NEVER), launcher, **options
    )
    assert summary["rounds"] == 3
    message, advice = summary["set_aside"].pop("stock.o").splitlines()
    assert message == "error: out of cheese" and not summary["set_aside"]
    assert message in run("sh", "-c", advice.partition(": ")[2], status=1).stdout
    assert "out of cheese" in capsys.readouterr().err


def test_resuming_drops_an_unfinished_round_and_refuses_another_run(corpora, tmp_path):
    run_loop(corpora(22), tmp_path, ScriptedLearner(NEVER), num_policy_iterations=1)
    metrics = tmp_path / "metrics.jsonl"
    metrics.write_text(metrics.read_text() + '{"round": 2}\n{"rou')
    run_loop(corpora(22), tmp_path, ScriptedLearner(), num_policy_iterations=2)
    assert [json.loads(line)["round"] for line in metrics.read_text().splitlines()] == [
        1,
        2,
    ]

    other = ScriptedLearner()
    other.identity = {"network": "wider"}
    with pytest.raises(UserError) as refusal:
        run_loop(corpora(19), tmp_path, other)
    for difference in (
        "modules changed",
        "compiler: was",
        "network: was scripted, is now wider",
    ):
        assert difference in str(refusal.value)

    for path in tmp_path.rglob("*.npz"):
        path.write_bytes(b"PK\3\4")
    with pytest.raises(UserError, match="damaged"):
        run_loop(corpora(22), tmp_path, ScriptedLearner())


def test_a_folder_in_use_or_with_a_foreign_policy_is_refused(corpus, tmp_path):
    with claim_directory(tmp_path), pytest.raises(UserError, match="Another run"):
        run_loop(corpus, tmp_path, ScriptedLearner(NEVER))
    (tmp_path / "saved_policy").mkdir()
    with pytest.raises(UserError, match="not a run"):
        run_loop(corpus, tmp_path, ScriptedLearner(NEVER))


def test_a_corpus_without_decisions_is_refused(tmp_path):
    source = "int f(void) { return 1; }"
    run(
        "clang-22",
        "-xc",
        "-",
        "-c",
        "-emit-llvm",
        "-o",
        tmp_path / "a.bc",
        input=source,
    )
    description = {"modules": ["a"], "global_command_override": ["-Oz"]}
    (tmp_path / "corpus_description.json").write_text(json.dumps(description))
    with pytest.raises(UserError, match="no inlining decisions"):
        run_loop(tmp_path, tmp_path / "run", ScriptedLearner(NEVER))


def test_the_only_module_with_decisions_is_not_held_out(tmp_path):
    sources = {"small": "int f(void) { return 1; } int g(void) { return f(); }"}
    sources["large"] = "".join(f"int f{i}(void) {{ return {i}; }}" for i in range(50))
    for name, source in sources.items():
        flags = ["-Oz", "-c", "-emit-llvm", "-Xclang", "-disable-llvm-passes"]
        run("clang-22", "-xc", "-", *flags, "-o", tmp_path / f"{name}.bc", input=source)
    description = {"modules": list(sources), "global_command_override": ["-Oz"]}
    (tmp_path / "corpus_description.json").write_text(json.dumps(description))
    learner = ScriptedLearner(NEVER)
    options = {"num_policy_iterations": 1, "credit": "module"}
    summary = run_loop(tmp_path, tmp_path / "run", learner, **options)
    assert learner.rounds and not summary["held_out"]["modules"]


@pytest.mark.parametrize(
    "change",
    [{"num_modules": 0}, {"seed": "1"}, {"reward": "size"}, {"max_minutes": -1}],
)
def test_a_bad_setting_is_named(change):
    with pytest.raises(UserError, match=f"train_eval.{next(iter(change))} must be"):
        dataclasses.replace(SETTINGS, **change)


@pytest.mark.parametrize("lag", [0, 2])
def test_a_round_is_collected_by_the_policy_of_a_fixed_number_before(
    corpus, tmp_path, lag
):
    options = {"num_policy_iterations": 5, "policy_lag": lag, "credit": "module"}
    learner = ScriptedLearner(NEVER, ALWAYS, NEVER)
    summary = run_loop(corpus, tmp_path, learner, **options)
    versions = [{r.policy_version for r in rollouts} for rollouts in learner.rounds]
    assert versions == [{max(done - lag, 0)} for done in range(5)]
    assert summary["best_round"] == 1


def test_rounds_that_run_ahead_stay_within_the_budget(corpus, tmp_path):
    launcher = script(tmp_path / "count", f'echo >>{tmp_path}/runs; exec "$@"')
    options = {"max_compiles": 40, "policy_lag": 3}
    learner = ScriptedLearner(NEVER)
    summary = run_loop(corpus, tmp_path / "run", learner, str(launcher), **options)
    assert 25 < len((tmp_path / "runs").read_text()) <= summary["compiles"] <= 40


def test_a_damaged_newest_checkpoint_loses_one_round(corpus, tmp_path, capsys):
    run_loop(corpus, tmp_path, ScriptedLearner(NEVER), num_policy_iterations=3)
    with (tmp_path / "checkpoint.npz").open("r+b") as file:
        file.seek(500)
        file.write(b"rot")
    summary = run_loop(corpus, tmp_path, ScriptedLearner(), num_policy_iterations=4)
    printed = capsys.readouterr().err
    assert "is damaged" in printed and "after round 2" in printed
    assert summary["rounds"] == len(RunHistory.read(tmp_path).rounds) == 4


def test_a_full_disk_loses_one_round(corpus, tmp_path, monkeypatch):
    learner = ScriptedLearner(NEVER)

    def fsync(_):
        if len(learner.rounds) == 2:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    options = {"num_policy_iterations": 3, "credit": "module"}
    with monkeypatch.context() as patch, pytest.raises(UserError, match="is full"):
        patch.setattr(os, "fsync", fsync)
        run_loop(corpus, tmp_path, learner, **options)
    assert not list(tmp_path.rglob("*.partial"))
    resumed = ScriptedLearner()
    assert run_loop(corpus, tmp_path, resumed, **options)["rounds"] == 3
    assert len(resumed.rounds) == 2


def test_a_run_stops_and_says_why_when_most_modules_fail(corpus, tmp_path):
    names = [str(number) for number in range(40)]
    for name, suffix in itertools.product(names, (".bc", ".cmd")):
        (tmp_path / (name + suffix)).symlink_to(corpus / f"checksum.o{suffix}")
    write_description(tmp_path, names)
    body = f"""case "$*" in *[0-7].bc*) [ -e {tmp_path}/run/checkpoint.npz ] && {{
        echo "error: the licence server is down"; exit 1; }};; esac; exec "$@" """
    launcher = str(script(tmp_path / "flaky", body))
    options = {"num_modules": 16, "eval_every": 9}
    with pytest.raises(UserError, match=r"(?s)of the last.*licence server"):
        run_loop(
            tmp_path, tmp_path / "run", ScriptedLearner(NEVER), launcher, **options
        )


def test_a_thousand_rounds_keep_the_last_the_hourly_and_the_best(tmp_path):
    history = History(tmp_path / "checkpoint.npz")
    (tmp_path / "checkpoint.npz").touch()
    for number in range(1000):
        state = types.SimpleNamespace(round=number, seconds=10 * number)
        history.add(state, is_best=number in (5, 77), keep_last=2)
    kept = sorted(int(p.name.split("-")[1]) for p in tmp_path.glob("checkpoints/*"))
    assert kept == [0, 77, 360, 720, 998, 999]


def test_the_real_link_ranks_policies_and_credit_sees_section_gc(tmp_path):
    """Each function has one call, so inlining pays only if the link drops it."""
    source = "volatile int port;\n" + "".join(
        f"void f{i}(int x) {{ {'port = port * 7 + x;' * 6} port = {i}; }}\n"
        f"void g{i}(void) {{ f{i}(port); port = 0; }}\n"
        for i in range(4)
    )
    source += "void (*const table[])(void) = {g0, g1, g2, g3};"
    rewards = {}
    for gc in ("--gc-sections", "--no-gc-sections"):
        steps = f"""clang-22 -Oz -ffunction-sections -fno-pic $FLAGS -c a.c
            clang-22 -nostdlib -static -fuse-ld=lld -Wl,-e,table,{gc} a.o -o app"""
        project = Project(tmp_path / gc, steps, {"a.c": source}).capture()
        learner, root = ScriptedLearner(NEVER, ALWAYS), tmp_path / gc / "run"
        summary = run_loop(project.corpus, root, learner, num_policy_iterations=1)
        assert sizes_in(summary, "policy") == project.rebuild(root)
        rewards[gc] = summary["best_round"], learner.rounds[0][0].rewards
    assert rewards["--gc-sections"][0] == 1 and min(rewards["--gc-sections"][1]) > 0
    assert rewards["--no-gc-sections"][0] == 0 > max(rewards["--no-gc-sections"][1])


def test_a_policy_that_does_not_link_is_never_the_best(tmp_path, capsys):
    project = firmware(tmp_path, link="-Wl,-T,flash.ld")
    fill_flash(project, spare=40)
    learner = ScriptedLearner(ALWAYS)
    summary = run_loop(
        project.corpus, tmp_path / "run", learner, num_policy_iterations=0
    )
    assert summary["failed_under_policy"] == ["app"]
    assert "No policy has a size" in capsys.readouterr().out


def test_a_run_keeps_what_a_link_needs_and_never_loses_a_users_tuning(tmp_path, capsys):
    project, root = borrower(tmp_path).capture(), tmp_path / "run"
    summary = run_loop(
        project.corpus, root, ScriptedLearner(ALWAYS), num_policy_iterations=0
    )
    tuning = root / "saved_policy/tuning.txt"
    assert sizes_in(summary, "policy") == project.rebuild(root)

    tuning.write_text(mine := "compiler_opt tuning 2\nstart policy\nkeep mine\n")
    run_loop(project.corpus, root, BetterLearner(), num_policy_iterations=1)
    assert (root / "tuning.old.txt").read_text() == mine and not tuning.exists()
    assert "set aside" in capsys.readouterr().err

    project.steps += " -Wl,--gc-sections"
    with pytest.raises(UserError, match="links: was"):
        run_loop(project.capture().corpus, root, ScriptedLearner())


class BetterLearner(ScriptedLearner):
    def restore(self, policy, arrays):
        self.policies = [policy, NEVER]


@pytest.mark.slow
@pytest.mark.endurance
def test_a_compile_that_never_ends_does_not_hold_up_a_run(corpus, tmp_path):
    stalls = tmp_path / "stalls"
    launcher = script(
        tmp_path / "tool", f'[ -e {stalls} ] && exec sleep 500; exec "$@"'
    )

    class Stalling(ScriptedLearner):
        def learn(self, rollouts, rng):
            stalls.touch()
            return super().learn(rollouts, rng)

    summary = run_loop(
        corpus, tmp_path / "run", Stalling(NEVER), launcher=launcher, max_minutes=0.25
    )
    assert summary["stop_reason"].endswith("in a round") and summary["seconds"] < 60


def test_a_held_out_program_is_linked_beside_its_strong_build(tmp_path, capsys):
    body = "port = port * 3 + x;" * 4
    files = {
        f"{name}.c": f"""volatile int port;
            static void poke(int x) {{ {body} }}
            int main(int n) {{ {"poke(n);" * count} return port; }}"""
        for count, name in enumerate("abcd", 2)
    }
    steps = "for p in a b c d; do clang-22 -w -Oz -fuse-ld=lld $FLAGS $p.c -o $p; done"
    project = Project(tmp_path, steps, files).capture()
    learner, root = ScriptedLearner(ALWAYS, NEVER), tmp_path / "run"
    summary = run_loop(project.corpus, root, learner, num_policy_iterations=2)

    (name,) = summary["held_out"]["programs"]
    assert summary["held_out"]["modules"] == [f"{name}.c"]
    plain = project.size(name)
    assert sizes_in(summary["held_out"], "baseline") == plain
    strong = "-flto -ffunction-sections -fdata-sections -Wl,--gc-sections,--icf=all,-O2"
    run("sh", "-ec", steps, cwd=tmp_path, env={"FLAGS": strong})
    assert summary["strong_build_saved_percent"] == pytest.approx(
        100 - 100 * project.size(name).flash / plain.flash
    )
    assert f"never saw ({name})" in capsys.readouterr().out
    assert "strong build of the held-out" in (root / "learning.svg").read_text()
