import json
import shutil

import pytest

from tests.support import (
    SIZE_FLAGS,
    VERSIONS,
    Project,
    bindings,
    cli,
    copy_project,
    evaluate,
    firmware,
    linked_size,
    make_command,
    make_project,
    policy_flags,
    run,
    script,
    sizes_in,
)

LINK = ["-fuse-ld=lld", "-Wl,--gc-sections"]


@pytest.mark.parametrize("lto, count", [("-flto=thin", 3), ("-flto=full", 1)])
@pytest.mark.slow
def test_train_on_an_lto_build_and_deploy_to_it(tmp_path, expected_output, lto, count):
    build, corpus = copy_project(tmp_path / "build"), tmp_path / "corpus"
    flags, link = [*SIZE_FLAGS, lto], [*LINK, "-Wl,--icf=all"]
    cli(
        "capture",
        "--output_dir=../corpus",
        "--",
        *make_command(22, flags, link),
        cwd=build,
    )
    description = json.loads((corpus / "corpus_description.json").read_text())
    assert len(description["modules"]) == count
    assert description["has_thinlto"] == (lto == "-flto=thin")
    assert not list(build.glob("*.bc"))

    root = tmp_path / "run"
    settings = bindings(num_policy_iterations=3, num_iterations=8, eval_every=1)
    cli("train", f"--data_path={corpus}", f"--root_dir={root}", *settings)
    summary = json.loads((root / "summary.json").read_text())
    flags, link = flags + policy_flags(root), link + policy_flags(root, 22, "--link")
    program = make_project(tmp_path / "again", 22, flags, link)
    assert sizes_in(summary, "baseline") == linked_size(build / "inventory")
    assert sizes_in(summary, "policy") == linked_size(program)
    assert run(program).stdout == expected_output
    # It has learned nothing of the compiles, and so leaves them as they are.
    assert program.with_name("main.o").read_bytes() == (build / "main.o").read_bytes()


@pytest.mark.parametrize(
    "version, flags, link",
    [
        (22, "-flto=full -fwhole-program-vtables -fvisibility=hidden", ""),
        (19, "-flto=thin", ""),
        (22, "-flto -ffat-lto-objects", ""),
        (22, "-flto -ffat-lto-objects", "-fno-lto"),
    ],
    ids=["full", "thin", "fat", "fat, linked without LTO"],
)
def test_both_lists_of_flags_give_the_reported_size(
    tmp_path, always, version, flags, link
):
    clang = f"clang++-{version} {' '.join(SIZE_FLAGS)} {flags} $FLAGS"
    steps = f"""{clang} -c stock.cpp main.cpp
        clang-{version} -Oz $FLAGS -c checksum.c
        {clang} {link} {" ".join(LINK)} $LINK_FLAGS *.o -o app"""
    project = Project(copy_project(tmp_path / "build"), steps, {}).capture()
    plain, result = project.size(), evaluate(project.corpus, always)
    assert sizes_in(result, "baseline") == plain and not result["caveats"]
    assert sizes_in(result, "policy") == project.rebuild(always, version) != plain


@pytest.mark.parametrize("lto", ["-flto=thin", "-flto=full"])
@pytest.mark.slow
def test_each_choice_of_what_acts_before_the_link_is_measured(tmp_path, always, lto):
    project = firmware(tmp_path, lto, "-Wl,--gc-sections").capture()
    folder, objects = shutil.copytree(always, tmp_path / "policy"), set()
    for choice in ("all", "policy", "heuristic"):
        lines = f"start heuristic\nprelink {choice}\nkeep fold\ninline pick"
        (folder / "tuning.txt").write_text(f"compiler_opt tuning 2\n{lines}")
        assert sizes_in(evaluate(project.corpus, folder), "policy") == project.rebuild(
            folder
        )
        objects.add((tmp_path / "start.o").read_bytes())
    assert len(objects) == 3


def test_a_trial_under_lto_is_one_link_under_the_launcher(tmp_path, always):
    project = firmware(tmp_path, "-flto", "-Wl,--gc-sections").capture()
    launcher = script(tmp_path / "count", f'echo "$*" >>{tmp_path}/runs; exec "$@"')
    flags = [f"--policy_path={always}", "--output_dir=tuned", "--max_compiles=25"]
    project.cli("tune", *flags, f"--gin_bindings=launcher_path='{launcher}'")
    search = json.loads((tmp_path / "tuned/search.json").read_text())
    runs = (tmp_path / "runs").read_text().splitlines()
    # Only the baseline compiles the two sources, which is not counted.
    assert sum("-emit-llvm-bc" in line for line in runs) == 2 and search["rounds"] > 1
    assert 10 < search["compiles"] <= 25 and sum("ld.lld" in line for line in runs) > 8
    assert sizes_in(search, "policy") == project.rebuild(tmp_path / "tuned")


def test_distributed_thinlto_is_measured_as_the_launcher_builds_it(tmp_path, always):
    clang = "clang-22 --target=thumbv7m-none-eabi -Oz"
    project = firmware(tmp_path)
    project.steps = f"""{clang} -flto=thin -c start.c checksum.c
        ld.lld-22 -e start --thinlto-index-only start.o checksum.o -o app
        for f in start checksum; do
          $LAUNCH {clang} -c -xir $f.o -fthinlto-index=$f.o.thinlto.bc -o $f.native
        done
        ld.lld-22 -e start *.native -o app"""
    plain, result = project.capture().size(), evaluate(project.corpus, always)
    launched = project.rebuild(
        always, LAUNCH=f"compiler-opt launch --policy_path={always} --"
    )
    assert (sizes_in(result, "baseline"), sizes_in(result, "policy")) == (
        plain,
        launched,
    )
    assert plain != launched and "compiler-opt launch" in result["caveats"][0]


@pytest.mark.parametrize("version", VERSIONS)
def test_inlining_in_code_for_speed_does_not_use_up_the_growth_cap(
    tmp_path, always, version
):
    work = "".join(f"port = port * {i} + x;" for i in range(3, 9))
    files = {
        "work.c": f"volatile int port; void work(int x) {{ {work} }}",
        "fast.c": "void work(int); void fast(int x) {" + "work(x);" * 60 + "}",
        "leaf.c": "extern volatile int port; int leaf(void) { return port; }",
        "small.c": "void fast(int); int leaf(); void _start() { fast(leaf()); }",
    }
    steps = f"""clang-{version} -flto -O2 -c work.c fast.c
        clang-{version} -flto -Oz -c leaf.c small.c
        clang-{version} -nostdlib -Wl,-u,fast $LINK_FLAGS *.o -o app"""
    Project(tmp_path, steps, files).rebuild(always, version)
    symbols = run("llvm-nm-22", tmp_path / "app").stdout
    assert "work" not in symbols and "leaf" not in symbols


def test_flag_edits_reach_the_compiles_and_the_link(tmp_path, always):
    project = firmware(tmp_path, "-flto", "-Wl,--icf=all,--gc-sections").capture()
    edits = [
        "--gin_bindings=flags_to_add.add_flags=('-mllvm', '-align-all-functions=6')",
        "--gin_bindings=flags_to_delete.delete_flags=('-Wl,--gc-sections',)",
    ]
    plain, result = project.size(), evaluate(project.corpus, always, *edits)
    link = "-Wl,-mllvm,-align-all-functions=6,--no-gc-sections"
    edited = project.rebuild(always, FLAGS="", LINK_FLAGS=link)
    assert sizes_in(result, "baseline") == edited != plain
    bogus = "--gin_bindings=flags_to_add.add_flags=('-fno-such',)"
    assert (
        "-fno-such"
        in project.cli("evaluate", "--policy_path=builtin", bogus, status=1).stderr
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
