"""Each problem, trained on a real clang, and then applied to a real build."""

import json

import gin
import pytest

from compiler_opt.base.errors import UserError
from compiler_opt.base.gin_files import parse_gin
from compiler_opt.build.builder import Builder
from compiler_opt.build.resources import Resources
from compiler_opt.build.shards import shards_of
from compiler_opt.build.workload import Workload
from compiler_opt.problems.known import problem_named
from compiler_opt.recipe.policy import Noise
from compiler_opt.recipe.recipe import Recipe
from compiler_opt.recipe.storage import load_policy, policy_hash, save_policy
from compiler_opt.rl.state.checkpoint import load_checkpoint
from compiler_opt.rl.tf.eviction_export import export_eviction
from compiler_opt.rl.train_eval import train_eval
from tests.support import (
    VERSIONS,
    cli,
    crowded,
    evaluate,
    run,
    shipped_inliner,
    sizes_in,
)


@pytest.fixture(scope="module")
def projects(tmp_path_factory):
    return {
        version: crowded(tmp_path_factory.mktemp("crowded"), version).capture()
        for version in VERSIONS
    }


def train(project, problem, root, /, rounds=2, **settings):
    settings = {"num_policy_iterations": rounds, "num_iterations": 4, **settings}
    gin.clear_config()
    parse_gin(
        [f"{problem}.gin"], [f"train_eval.{k}={v!r}" for k, v in settings.items()]
    )
    train_eval(Workload([project.corpus], resources=Resources(1)), root)
    return load_checkpoint(root / "checkpoint.npz")


def shaken(policy, problem):
    """Two rounds change few decisions, and noise changes many."""
    return policy.with_network(problem, policy.others[problem].perturbed(Noise(1, 0.3)))


@pytest.mark.parametrize(
    "problem, version",
    [
        ("steps", 19),
        ("steps", 22),
        ("eviction", 19),
        ("eviction", 22),
        ("priority", 22),
    ],
)
@pytest.mark.slow
def test_a_problem_trains_and_the_plugin_decides_as_the_trainer_does(
    projects, tmp_path, problem, version
):
    project = projects[version]
    state = train(project, problem, tmp_path / "run")
    lines = (tmp_path / "run/metrics.jsonl").read_text().splitlines()
    assert [json.loads(line)["decisions"] > 0 for line in lines] == [True, True]
    assert list(load_policy(tmp_path / "run").networks) == [problem]
    save_policy(policy := shaken(state.policy, problem), tmp_path)

    has_hook = version == 22 or problem == "steps"
    result = evaluate(project.corpus, tmp_path)
    assert has_hook != any("needs LLVM 22" in line for line in result["caveats"])
    printed = run(project.folder / "app").stdout
    assert project.rebuild(tmp_path, version) == sizes_in(result, "policy")
    assert has_hook == (result["policy_bytes"] != result["baseline_bytes"])
    assert run(project.folder / "app").stdout == printed

    workload = Workload([project.corpus], resources=Resources(1))
    selection, compiler = workload.open()
    kind = problem_named(problem, compiler.capabilities.clang)
    with workload.collector(compiler) as collector:
        builder = Builder(selection, collector)
        (shard,) = shards_of(builder.build(Recipe(), shards=True))
        plain, asked = kind.plain(shard, policy), kind.greedy(shard, policy)
        if problem != "steps":
            asked = kind.consulted(plain, policy, None)
        before, trained = (
            [s.code for s in compiler.run(j).finding] for j in (plain, asked)
        )
        assert before != trained
        if has_hook:
            built = builder.build(Recipe(policy))
            sizes = built.functions_of(built.programs[0])
            assert [sizes[f.symbol].code for f in shard.functions] == trained
    if (problem, version) == ("eviction", 22):
        export_eviction(policy.others[problem], tmp_path / "model")  # It checks itself.
        assert (tmp_path / "model/saved_model.pb").exists()


@pytest.mark.slow
def test_a_run_of_steps_resumes_exactly_and_keeps_the_other_networks(
    projects, tmp_path
):
    settings = {"warmstart_policy_dir": shipped_inliner(), "eval_every": 1}
    whole = train(projects[22], "steps", tmp_path / "whole", **settings)
    train(projects[22], "steps", tmp_path / "parts", rounds=1, **settings)
    parts = train(projects[22], "steps", tmp_path / "parts", **settings)
    assert policy_hash(whole.policy) == policy_hash(parts.policy)
    kept = whole.policy.without("steps")
    assert policy_hash(kept) == policy_hash(load_policy(shipped_inliner()))
    with pytest.raises(UserError, match="train_eval.problem"):
        train(projects[22], "priority", tmp_path / "whole")


@pytest.mark.slow
def test_inlining_in_the_link_learns_from_a_search_and_from_its_own_moves(tmp_path):
    project = crowded(tmp_path, flags="-flto").capture()
    flags = [
        f"--policy_path={shipped_inliner()}",
        "--output_dir=tuned",
        "--max_compiles=30",
    ]
    project.cli("tune", *flags)
    settings = {"moves_from": [str(tmp_path / "tuned")], "learner": "rehearsal"}
    state = train(project, "link_inlining", tmp_path / "run", **settings)
    best = state.best_evaluation.total
    assert project.rebuild(tmp_path / "run").flash == best.after < best.before
    assert "callee_can_vanish" in state.best.others["link_inlining"].normalizer.names
    assert (
        "has none"
        in cli(
            "launch",
            "--policy_path=run",
            "--",
            "clang-22",
            "-Oz",
            "-c",
            "crowded.c",
            cwd=tmp_path,
            status=1,
        ).stderr
    )


@pytest.mark.parametrize(
    "problem, settings, message",
    [
        ("link_inlining", {}, "no LTO link"),
        ("steps", {"learner": "es"}, "cannot learn steps"),
        ("steps", {"problem": "step"}, "must be 'inlining' or"),
        ("steps", {"moves_from": ["."]}, "is for inlining"),
        ("link_inlining", {"moves_from": ["nowhere"]}, "has no moves.jsonl"),
    ],
)
def test_what_cannot_be_trained_is_refused(
    projects, tmp_path, problem, settings, message
):
    with pytest.raises(UserError, match=message):
        train(projects[22], problem, tmp_path, **settings)
