import json

import pytest

from tests.support import (
    SIZE_FLAGS,
    bindings,
    cli,
    copy_project,
    evaluate,
    make_command,
    make_project,
    policy_flags,
    run,
    text_size,
)

LINK = ["-fuse-ld=lld", "-Wl,--gc-sections"]


@pytest.mark.parametrize("lto, count", [("-flto=thin", 3), ("-flto=full", 1)])
def test_train_on_an_lto_build_and_deploy_to_it(
    tmp_path, expected_output, always, lto, count
):
    build, corpus, flags = (
        copy_project(tmp_path / "build"),
        tmp_path / "corpus",
        [*SIZE_FLAGS, lto],
    )
    cli(
        "capture",
        f"--output_dir={corpus}",
        "--",
        *make_command(22, flags, LINK),
        cwd=build,
    )
    description = json.loads((corpus / "corpus_description.json").read_text())
    assert len(description["modules"]) == count
    assert description["has_thinlto"] == (lto == "-flto=thin")
    assert not list(build.glob("*.bc"))

    policies = [always]
    if lto == "-flto=thin":
        settings = bindings(num_policy_iterations=6, num_iterations=8, eval_every=2)
        cli("train", f"--data_path={corpus}", f"--root_dir={tmp_path}/run", *settings)
        policies.append(tmp_path / "run")
    for policy in policies:
        result = evaluate(corpus, policy)
        link = [*LINK, *policy_flags(policy, 22, "--link")]
        program = make_project(tmp_path / f"with {policy.name}", 22, flags, link)
        assert result["baseline_bytes"] == text_size(build / "inventory")
        assert result["policy_bytes"] == text_size(program)
        assert run(program).stdout == expected_output

    # The modules respond to a policy as the link does, before section GC.
    (sizes,) = evaluate(corpus, always)["programs"]
    plain, guided = (
        text_size(make_project(tmp_path / name, 22, flags, link))
        for name, link in [
            ("plain", LINK[:1]),
            ("guided", policy_flags(always, 22, "--link")),
        ]
    )
    modelled = sizes["estimate"]["baseline_bytes"] - sizes["estimate"]["policy_bytes"]
    assert plain != guided and modelled == pytest.approx(
        plain - guided, abs=0.04 * plain
    )


def test_a_thinlto_corpus_from_mlgo_utils_loads(tmp_path, always):
    link = ["-fuse-ld=lld", "-Wl,--save-temps=import,--thinlto-emit-index-files"]
    build = copy_project(tmp_path / "build")
    run(
        "clang-22",
        "-Oz",
        "-flto=thin",
        "-c",
        "main.cpp",
        "stock.cpp",
        "checksum.c",
        cwd=build,
    )
    run("clang++-22", "main.o", "stock.o", "checksum.o", *link, cwd=build)
    corpus = tmp_path / "corpus"
    run(
        "extract_ir",
        "--thinlto_build=local",
        f"--obj_base_dir={build}",
        f"--output_dir={corpus}",
    )
    refusal = cli(
        "evaluate", f"--data_path={corpus}", f"--policy_path={always}", status=1
    )
    assert "not filled in" in refusal.stderr
    path = corpus / "corpus_description.json"
    path.write_text(
        json.dumps(
            {**json.loads(path.read_text()), "global_command_override": ["-O2", "-c"]}
        )
    )
    result = evaluate(corpus, always)
    assert (
        len(result["modules"]) == 3
        and result["policy_bytes"] != result["baseline_bytes"]
    )
    # lld with the plugin and clang with the channel compile a module alike.
    by_clang = evaluate(corpus, always, "--route=channel")
    assert by_clang["objects"] == pytest.approx(result["objects"], rel=0.02)

    backend = [
        "-Oz",
        "-c",
        "-xir",
        "main.o",
        "-fthinlto-index=main.o.thinlto.bc",
        "-oout",
    ]
    ignored = run("clang-22", *backend, *policy_flags(always), cwd=build, status=1)
    assert "ignores plugins" in ignored.stderr
