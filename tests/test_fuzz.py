"""Every parser of ours, on damaged copies of real files.

FUZZ_EXAMPLES=5000 makes a longer run.
"""

import contextlib
import json
import os
import shutil

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from compiler_opt.base.errors import UserError
from compiler_opt.binary.sizes import measure_bytes
from compiler_opt.build.jobs import Job
from compiler_opt.corpus.capture.archive import archive_members
from compiler_opt.corpus.loading import load_corpus
from compiler_opt.plugin.listing import parse_listing
from compiler_opt.plugin.log import parse_log
from compiler_opt.plugin.model_file import StepsTask
from compiler_opt.problems.inlining.move_file import read_moves
from compiler_opt.recipe.storage import load_policy
from compiler_opt.recipe.tuning import read_tuning
from compiler_opt.recipe.vocabulary import read_vocabulary
from compiler_opt.report.gate import read_stored
from compiler_opt.rl.state.checkpoint import load_checkpoint
from compiler_opt.rl.state.run_history import RunHistory
from compiler_opt.rl.sweep.folder import read_settings
from compiler_opt.rl.sweep.trial import read_result
from compiler_opt.search.folder import TuningFolder
from compiler_opt.toolchain.channel import Parser
from compiler_opt.toolchain.process import ToolError
from compiler_opt.toolchain.response_files import split_words
from tests.support import DATA, ROOT, run

fuzzed = settings(max_examples=int(os.environ.get("FUZZ_EXAMPLES", 60)))
tokens = st.binary(max_size=6) | st.sampled_from(
    [b"null", b"[]", b"{}", b'""', b"-1", b"1e999", b"9" * 30, b"\xff" * 8, b"\0", b"'"]
)
# Each replaces a few bytes, at some share of the way through.
edits = st.lists(
    st.tuples(st.floats(0, 1), st.integers(0, 8), tokens), min_size=1, max_size=3
)


def damaged(content, changes):
    for share, length, token in changes:
        start = int(share * len(content))
        content = content[:start] + token + content[start + length :]
    return content


def resume_tuning(root):
    folder = TuningFolder(root / "tuned_v1")
    subject = json.loads((DATA / "formats/tuned_v1/search.json").read_text())["subject"]
    if search := folder.search_to_resume(lambda _: subject, "", folder.old_tuning()):
        folder.tried(search)


def read_history(root):
    history = RunHistory.read(root / "run_v1")
    return history.seconds, history.evaluations


OBJECTS = {
    "object": "module.o",
    "crel": "crel.o",
    "wasm object": "wasm.o",
    "wasm": "a.wasm",
}
READERS = {
    "corpus_v1/corpus_description.json": lambda root: load_corpus(root / "corpus_v1"),
    "corpus_v1/links.json": lambda root: load_corpus(root / "corpus_v1"),
    "corpus_v1/**/*.cmd": lambda root: load_corpus(root / "corpus_v1"),
    "corpus_v1/**/*.bc": lambda root: load_corpus(root / "corpus_v1"),
    "run_v1/**/policy.json": lambda root: load_policy(root / "run_v1"),
    "run_v1/checkpoint.npz": lambda r: load_checkpoint(r / "run_v1/checkpoint.npz"),
    "run_v1/summary.json": read_history,
    "run_v1/metrics.jsonl": read_history,
    "tuned_v1/search.json": resume_tuning,
    "tuned_v1/moves.jsonl": resume_tuning,
    "lto_v1/full_tuned/moves.jsonl": lambda root: read_moves(
        root / "lto_v1/full_tuned", ["cost_estimate"]
    ),
    "v2/evaluation.json": lambda root: read_stored(root / "v2/evaluation.json"),
    "v2/networks/policy.json": lambda root: load_policy(root / "v2/networks"),
    "sweep_v1/**/result.json": lambda r: read_result(min(r.glob("**/result.json"))),
    "sweep_v1/sweep.json": lambda root: read_settings(root / "sweep_v1/sweep.json"),
    "tuning_v1.txt": lambda root: read_tuning(root / "tuning_v1.txt"),
    "v2/corpus/links.json": lambda root: load_corpus(root / "v2/corpus"),
    "v2/tuned/tuning.txt": lambda root: read_tuning(root / "v2/tuned/tuning.txt"),
    "*.buckets": read_vocabulary,
}


@pytest.mark.parametrize("pattern", READERS)
def test_a_damaged_file_is_read_or_refused(pattern, tmp_path):
    root = shutil.copytree(DATA / "formats", tmp_path / "formats")
    shutil.copy(ROOT / "compiler_opt/rl/inlining/vocab/cost_estimate.buckets", root)
    path, moves = min(root.glob(pattern)), root / "tuned_v1/moves.jsonl"
    whole = {file: file.read_bytes() for file in (moves, path)}
    READERS[pattern](root)

    @fuzzed
    @given(edits)
    def read(changes):
        moves.write_bytes(whole[moves])  # Resuming may cut it.
        path.write_bytes(damaged(whole[path], changes))
        try:
            READERS[pattern](root)
        except UserError as error:
            assert str(root) in str(error)

    read()


@pytest.fixture(scope="module")
def outputs(opened, tmp_path_factory):
    """What the tools write, with its parser and the error that it may raise."""
    (modules, compiler), folder = opened, tmp_path_factory.mktemp("outputs")
    compiler.make(Job(modules[0], record=True, task=StepsTask("shards")), folder)
    run("llvm-ar-22", "qc", "a.a", "module.o", cwd=folder)
    source = DATA / "project/checksum.c"
    compile_ = ["clang-22", "-Oz", "-ffunction-sections"]
    crel = "-Wa,--crel,--allow-experimental-crel"
    run(*compile_, crel, "-c", source, "-o", "crel.o", cwd=folder)
    run(*compile_, "--target=wasm32", "-c", source, "-o", "wasm.o", cwd=folder)
    run(
        "wasm-ld-22", "--no-entry", "--export-all", "wasm.o", "-o", "a.wasm", cwd=folder
    )
    run("ar", "qcT", "thin.a", "a.a", "crel.o", cwd=folder)
    objects = {
        name: (
            (folder / file).read_bytes(),
            lambda b: measure_bytes(b, functions=True),
            ToolError,
        )
        for name, file in OBJECTS.items()
    }
    feature = {"name": "f", "type": "int64_t", "shape": [1]}
    stream = json.dumps({"features": [feature]}) + '\n{"observation": 0}\n12345678\n'
    return {
        **objects,
        "response file": (
            b"""-o "a b" 'c\\'d' e\\ f""",
            lambda b: split_words(os.fsdecode(b)),
            (),
        ),
        "thin archive": (
            (folder / "thin.a").read_bytes(),
            lambda b: list(archive_members(b, folder)),
            (ValueError, OSError),
        ),
        "log": ((folder / "job.log").read_bytes(), parse_log, ToolError),
        "listing": ((folder / "job.listing").read_bytes(), parse_listing, ToolError),
        "channel": (stream.encode(), lambda b: list(Parser().feed(b)), ToolError),
        "archive": (
            (folder / "a.a").read_bytes(),
            lambda b: list(archive_members(b, folder)),
            ValueError,
        ),
    }


@pytest.mark.parametrize(
    "kind",
    [*OBJECTS, "log", "listing", "channel", "archive", "thin archive", "response file"],
)
@fuzzed
@given(edits)
def test_a_tools_damaged_output_is_read_or_refused(outputs, kind, changes):
    content, parse, refusal = outputs[kind]
    assert parse(content)
    with contextlib.suppress(refusal):
        parse(damaged(content, changes))
