"""The embedded example corpus, compiled with the user's clang on first use."""

import concurrent.futures
import tempfile
from collections.abc import Sequence
from pathlib import Path

from compiler_opt.base.console import note
from compiler_opt.base.errors import UserError
from compiler_opt.base.files import PACKAGE_DIR, cache_dir, digest, staged_directory
from compiler_opt.binary.sizes import Size, measure
from compiler_opt.corpus.command_line import for_replay
from compiler_opt.corpus.corpus import write_description, write_module
from compiler_opt.corpus.frontend import unoptimized_bitcode
from compiler_opt.corpus.links import Links, Program, write_links
from compiler_opt.toolchain.clang import Clang
from compiler_opt.toolchain.driver import driver_jobs
from compiler_opt.toolchain.process import ToolError, run

SOURCE_DIR = PACKAGE_DIR / "examples"
_FLAGS = ("-Oz", "-ffunction-sections", "-fdata-sections", "-fdebug-compilation-dir=.")
_STANDARDS = {".c": "-std=c11", ".cpp": "-std=c++17"}


def example_programs() -> dict[str, list[str]]:
    """Each program's sources, relative to SOURCE_DIR."""
    programs: dict[str, list[str]] = {}
    for path in sorted(SOURCE_DIR.glob("*/*")):
        if path.suffix in _STANDARDS:
            program = path.parent.name
            programs.setdefault(program, []).append(f"{program}/{path.name}")
    return programs


def example_corpus(clang: Clang, num_workers: int) -> Path:
    """The folder of the compiled examples."""
    files = [path.read_bytes() for path in sorted(SOURCE_DIR.glob("*/*"))]
    root = cache_dir("examples") / digest(clang.identity, *_FLAGS, *files)[:16]
    if root.exists():
        return root
    programs = example_programs()
    sources = [source for group in programs.values() for source in group]
    note(f"Compiling the {len(sources)} example sources, once for this clang...")
    with (
        staged_directory(root) as staged,
        concurrent.futures.ThreadPoolExecutor(num_workers) as threads,
    ):
        list(threads.map(lambda source: _compile(clang, source, staged), sources))
        write_description(staged, sources)
        links = tuple(Program(name, tuple(group)) for name, group in programs.items())
        write_links(staged, Links(links))
    return root


def _compile(clang: Clang, source: str, corpus: Path) -> None:
    argv = [clang.path, _STANDARDS[Path(source).suffix], *_FLAGS, "-c", source]
    try:
        job = driver_jobs(argv, SOURCE_DIR)[0]
        bitcode = unoptimized_bitcode(job, SOURCE_DIR)
    except ToolError as error:
        raise UserError(
            f"{clang.path} cannot compile the example {source}:\n{error}\nIt needs "
            "the C and C++ standard headers (on Debian or Ubuntu: apt-get install g++)."
        ) from None
    write_module(corpus, source, bitcode, for_replay(job[1:-3]))


def linked_size(clang: Clang, program: str, flags: Sequence[str]) -> Size:
    """Builds one example from its sources. Raises ToolError."""
    sources = example_programs()[program]
    suffix = Path(sources[0]).suffix
    language = ["--driver-mode=g++"] * (suffix == ".cpp") + [_STANDARDS[suffix]]
    with tempfile.TemporaryDirectory() as scratch:
        linking = ["-fuse-ld=lld", "-Wl,--gc-sections", "-lm", "-o", f"{scratch}/app"]
        argv = [clang.path, *language, *_FLAGS, *flags, *sources, *linking]
        run(argv, 600, cwd=SOURCE_DIR)
        return measure(Path(scratch, "app")).whole
