"""Writes a build's programs to a folder, where they load each other's new libraries."""

import os
import shutil
from collections.abc import Iterator
from pathlib import Path

from compiler_opt.base.errors import UserError
from compiler_opt.build.builder import Builder
from compiler_opt.build.built import Built
from compiler_opt.build.collector import described
from compiler_opt.build.jobs import Failure, Job, JobResult
from compiler_opt.corpus.relink import Link, lacks_soname
from compiler_opt.toolchain.link_line import soname, under


def write_programs(builder: Builder, built: Built, folder: Path) -> None:
    """`built` must come from a builder that keeps its programs."""
    programs = {program.name: program for program in built.programs}
    files = {name: outcome.file for name, outcome in built.links.items()}
    jobs = {}
    for name, outcome in built.links.items():
        assert isinstance(link := outcome.unit, Link)
        home = under(folder, name).parent
        libraries = builder.plan.libraries_of(programs[name]) & programs.keys()
        places = {
            os.path.relpath(under(folder, each).parent, home) for each in libraries
        }
        for library in _nameless_libraries(link, libraries):
            _write(library[1], home / library[0])
            places.add(".")
        if places:
            jobs[name] = Job(
                link.for_running(sorted(places)), outcome.job.recipe, keep_output=True
            )
    for name, result in zip(
        jobs, builder.collector.attempt([*jobs.values()]), strict=True
    ):
        if isinstance(result, Failure):
            raise UserError(f"With a path to its new libraries, {described(result)}")
        files[name] = result.file
    for name, file in files.items():
        _write(file.path, path := under(folder, name))
        alias = os.path.basename(soname(_arguments(built.links[name])) or path.name)
        if alias not in (path.name, "", ".", ".."):
            path.with_name(alias).unlink(missing_ok=True)
            path.with_name(alias).symlink_to(path.name)


def _arguments(outcome: JobResult) -> tuple[str, ...]:
    assert isinstance(outcome.unit, Link)
    return outcome.unit.step.arguments


def _nameless_libraries(link: Link, rebuilt: set[str]) -> Iterator[tuple[str, Path]]:
    """Those of others that the program would load from the path that its link named."""
    for piece in link.step.files:
        is_rebuilt = piece.module or piece.made_by or piece.program in rebuilt
        if not is_rebuilt and lacks_soname(link.inputs[piece]):
            yield os.path.basename(piece.name), link.inputs[piece]


def _write(source: Path, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.unlink(missing_ok=True)  # It may be running, or a link.
    shutil.copyfile(source, path)
    path.chmod(0o755)
