import html
import json
import re

import pytest

from tests.support import (
    DATA,
    PROJECT,
    ROOT,
    SIZE_FLAGS,
    cli,
    copy_project,
    evaluate,
    linked_size,
    make_project,
    policy_flags,
    run,
    text_size,
)


def test_the_estimate_is_near_a_real_link_and_says_that_it_is_one(
    corpus, tmp_path, always
):
    link = ["-fuse-ld=lld"]
    plain = make_project(tmp_path / "plain", link=link)
    guided = make_project(
        tmp_path / "guided", 22, [*SIZE_FLAGS, *policy_flags(always)], link
    )
    result = evaluate(corpus, always)
    assert result["is_estimate"]
    # The gap is the library symbols that this tiny program stops importing.
    assert result["baseline_bytes"] - result["policy_bytes"] == pytest.approx(
        text_size(plain) - text_size(guided), rel=0.15
    )
    start_up_bytes = text_size(plain) - result["baseline_bytes"]
    assert 0 < start_up_bytes < 1500
    objects = sum(map(text_size, plain.parent.glob("*.o")))
    assert result["objects"]["baseline_bytes"] == objects


def test_text_page_and_exit_status(corpus, tmp_path, always):
    flags = [f"--data_path={corpus}", f"--policy_path={always}"]
    page = tmp_path / "page.html"
    text = cli("evaluate", *flags, f"--html={page}", "--min_saving=-900").stdout
    assert text.startswith("The estimated linked size is") and "std::vector<" in text
    markup = page.read_text()
    assert "std::vector&lt;" in markup and "<int>" not in markup
    assert html.escape(text.splitlines()[0]) in markup.partition("<h2>")[0]
    assert not re.search(r"""(src|href)=["']?(http|//)""", markup)
    assert (
        "below --min_saving"
        in cli("evaluate", *flags, "--min_saving=90%", status=3).stderr
    )


def test_several_corpora_and_bare_bitcode(tmp_path, always):
    bare = tmp_path / "bare"
    bare.mkdir()
    flags = ["--target=aarch64-none-elf", "-Oz"]
    emit = ["-c", "-emit-llvm", "-Xclang", "-disable-llvm-passes"]
    run("clang-22", *flags, *emit, PROJECT / "checksum.c", cwd=bare)
    description = {"modules": ["checksum"], "global_command_override": flags}
    (bare / "corpus_description.json").write_text(json.dumps(description))
    result = evaluate(bare, always, f"--data_path={DATA}/formats/corpus_v1")
    assert [p["relinked"] for p in result["programs"]] == [False, True]
    assert result["baseline_bytes"] == sum(
        p["baseline_bytes"] for p in result["programs"]
    )


@pytest.mark.slow
def test_the_tutorials_four_commands_give_a_smaller_binary(tmp_path, expected_output):
    text = (ROOT / "docs/tutorial.md").read_text()
    configure, *commands = re.findall(r"```sh\n(.*?)```", text, re.DOTALL)
    assert len(commands) == 4 and "max_minutes=10" in commands[1]
    project = copy_project(tmp_path / "project")
    run("sh", "-ec", configure, cwd=project)
    run("sh", "-ec", commands[0], cwd=project)
    before = linked_size(project / "build/inventory").flash
    run(
        "sh",
        "-ec",
        commands[1].replace("max_minutes=10", "max_compiles=150"),
        cwd=project,
    )
    promised = run("sh", "-ec", commands[2], cwd=project).stdout
    run("sh", "-ec", commands[3], cwd=project)
    after = linked_size(project / "build/inventory").flash
    assert after < before
    assert f"{before:,} bytes without it, {after:,} with." in promised
    assert run(project / "build/inventory").stdout == expected_output
