import csv
import json
import os
import shutil
import signal
import subprocess
import sys
import time

import pytest

from tests.support import COMPILER_OPT, DATA, ROOT, bindings, cli, module, run, script

QUICK = {"num_modules": 2, "num_iterations": 4, "batch_size": 16}


def rounds(root):
    lines = (root / "metrics.jsonl").read_text().splitlines()
    return [json.loads(line)["round"] for line in lines]


def summary(root):
    return json.loads((root / "summary.json").read_text())


def signal_after_round(argv, root, number, signal_number, scratch):
    environment = {**os.environ, "TMPDIR": str(scratch)}
    with subprocess.Popen(argv, stderr=subprocess.PIPE, env=environment) as trainer:
        for line in trainer.stderr:
            if line.split()[:2] == [b"round", b"%d" % number]:
                assert (root / "saved_policy/policy.json").exists()
                time.sleep(0.1)
                trainer.send_signal(signal_number)
    return trainer.returncode


@pytest.mark.slow
def test_one_seed_gives_one_policy_across_workers_kills_and_ctrl_c(corpus, tmp_path):
    from compiler_opt.recipe.storage import policy_hash
    from compiler_opt.rl.state.checkpoint import load_checkpoint

    settings = bindings(
        **QUICK,
        num_policy_iterations=7,
        eval_every=2,
        policy_lag=1,
        use_random_network_distillation=True,
    )
    train = [COMPILER_OPT, "train", f"--data_path={corpus}", *settings]
    train += ["--gin_bindings=Rehearsal.num_steps=50"]
    whole, broken, scratch = tmp_path / "whole", tmp_path / "broken", tmp_path / "tmp"
    scratch.mkdir()
    printed = run(*train, f"--root_dir={whole}", "--num_workers=1")
    assert (
        "tensorflow" not in printed.stderr.lower() and "WARNING" not in printed.stderr
    )

    train += [f"--root_dir={broken}", "--num_workers=3"]
    assert signal_after_round(train, broken, 2, signal.SIGKILL, scratch) == -9
    assert signal_after_round(train, broken, 4, signal.SIGINT, scratch) == 130
    assert summary(broken)["stop_reason"] == "interrupted"
    assert (broken / "saved_policy/model.tflite").exists()
    assert not list(scratch.iterdir())
    run(*train)

    first, second = (
        load_checkpoint(root / "checkpoint.npz") for root in (whole, broken)
    )
    assert policy_hash(first.policy) == policy_hash(second.policy)
    assert rounds(whole) == rounds(broken) == list(range(1, 8))
    for key in ("policy_hash", "compiles", "baseline_bytes", "policy_bytes"):
        assert summary(whole)[key] == summary(broken)[key]
    for policy in ("saved_policy", "saved_collect_policy"):
        for name in (
            "saved_model.pb",
            "model.tflite",
            "output_spec.json",
            "policy.json",
        ):
            assert (whole / policy / name).exists()
    assert "train_eval.num_modules = 2" in (whole / "operative_config.gin").read_text()
    assert list(whole.glob("tensorboard/events.out.tfevents.*"))

    page = cli("report", whole).stdout.split()[-1]
    with open(page) as file:
        text = file.read()
    for part in ("data:image/svg+xml", "compiling rollouts", "callee_users"):
        assert part in text
    assert "not what the run trained on" not in text
    edit = "--gin_bindings=flags_to_add.add_flags=('-mllvm', '-align-all-blocks=6')"
    assert "not what the run trained on" in cli("report", whole, edit).stderr


@pytest.mark.slow
def test_mlgos_steps_and_gin_file_work_on_clang_19_through_the_channel(
    corpora, tmp_path
):
    def step(name, *flags):
        return module(name, *flags, cwd=tmp_path)

    common = [f"--data_path={corpora(19)}", "--route=channel"]
    step("tools.generate_default_trace", *common, "--output_path=trace")
    step("tools.generate_vocab", "--input=trace", "--output_dir=vocab")
    assert len(list(tmp_path.glob("vocab/*.buckets"))) == 38
    assert len((tmp_path / "vocab/callee_users.buckets").read_text().split()) == 999
    vocabulary = "get_observation_processing_layer_creator.quantile_file_dir='vocab'"
    step(
        "rl.train_bc",
        "--data_path=trace",
        "--root_dir=clone",
        f"--gin_bindings={vocabulary}",
    )

    printed = step(
        "rl.train_locally",
        *common,
        f"--gin_files={DATA}/mlgo_style.gin",
        *bindings(
            num_policy_iterations=2,
            num_iterations=3,
            warmstart_policy_dir="clone/saved_policy",
        ),
    )
    assert "clang version 19" in printed.stderr and "warm start" in printed.stderr
    assert rounds(tmp_path / "compiler_opt_run") == [1, 2]

    sizes = [
        "--policy_path=clone",
        "--output_performance_path=sizes.csv",
        "--module_filter=[ms]",
    ]
    step("tools.generate_default_trace", *common, *sizes)
    rows = list(csv.reader((tmp_path / "sizes.csv").read_text().splitlines()))
    assert [row[:2] for row in rows] == [["main.o", "default"], ["stock.o", "default"]]
    for _, _, heuristic, clone in rows:
        assert int(clone) == pytest.approx(int(heuristic), rel=0.1)


@pytest.mark.slow
def test_the_wheel_trains_on_its_examples_from_any_folder(tmp_path):
    source, site, work = tmp_path / "source", tmp_path / "site", tmp_path / "work"
    shutil.copytree(
        ROOT,
        source,
        ignore=shutil.ignore_patterns(".*", "tests", "*.egg-info"),
    )
    run(sys.executable, "-m", "build", "--wheel", "--no-isolation", source)
    shutil.unpack_archive(next(source.glob("dist/*.whl")), site, "zip")
    for folder, installed in [
        ("compiler_opt", "compiler_opt"),
        ("gin_configs", "compiler_opt/gin_configs"),
    ]:
        for file in (ROOT / folder).rglob("*.*"):
            shipped = site / installed / file.relative_to(ROOT / folder)
            assert shipped.exists() or file.suffix == ".pyc"

    work.mkdir()
    options = {"cwd": work, "env": {"PYTHONPATH": str(site)}}
    where = run(
        sys.executable, "-c", "import compiler_opt as c; print(c.__file__)", **options
    )
    assert where.stdout.startswith(str(site))
    flags = ["--gin_files=ppo_nn_agent.gin", *bindings(**QUICK, max_compiles=20)]
    assert (
        "38 modules in the examples"
        in module("rl.train_locally", *flags, **options).stderr
    )
    assert summary(work / "compiler_opt_run")["rounds"] > 0


@pytest.mark.slow
def test_bad_input_gets_a_message_and_no_run_folder(corpus, tmp_path):
    (tmp_path / "bad.gin").write_text("train_eval.seed = = 3\n")
    for flags, message in [
        (["--gin_files=bad.gin"], "line 1"),
        (["--data_path=nowhere"], "corpus_description.json does not exist"),
        (
            [f"--data_path={corpus}", "--gin_bindings=clang_path='clang-19'"],
            "from LLVM 22",
        ),
    ]:
        error = cli("train", *flags, cwd=tmp_path, status=1).stderr
        assert message in error and "In call to" not in error
    assert not (tmp_path / "compiler_opt_run").exists()


def test_doctor_names_what_works_and_what_is_missing(tmp_path):
    report = cli("doctor", "--clang=clang-22").stdout
    assert "38 features" in report and "MISSING" not in report
    only_here = {"PATH": str(tmp_path)}
    assert "No clang was found" in cli("doctor", env=only_here, status=1).stderr
    body = '[ "$1" = --version ] && echo clang version 11.0.1 || exit 1'
    script(tmp_path / "clang-11", body)
    assert "too old" in cli("doctor", env=only_here, status=1).stdout
    assert "Did you mean 'train'" in cli("trian", status=2).stderr
