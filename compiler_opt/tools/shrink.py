"""Captures a build, and searches flags, inlining and steps for its smallest link.

Ctrl-C keeps the best result so far, and the same command resumes.
"""

import argparse
import dataclasses
import shutil
from collections.abc import Sequence

from compiler_opt.base.claims import claim_directory
from compiler_opt.base.command import new_parser, run_command, wrapped
from compiler_opt.base.console import note
from compiler_opt.base.errors import UserError, did_you_mean
from compiler_opt.base.scratch import private_scratch
from compiler_opt.recipe.catalogue import catalogue
from compiler_opt.recipe.folder import load_recipe
from compiler_opt.search.choices import Scope
from compiler_opt.search.folder import CORPUS_DIR, TuningFolder
from compiler_opt.tools.capture import Ending, capture
from compiler_opt.tools.searching import (
    add_search_flags,
    run_search,
    searched_workload,
)


def _classes(text: str) -> list[str]:
    known = catalogue().classes
    names = [name.strip() for name in text.split(",") if name.strip()]
    for name in names:
        if name not in known:
            raise argparse.ArgumentTypeError(
                f"there is no class '{name}'.{did_you_mean(name, known)} "
                f"The classes are {', '.join(known)}"
            )
    return names


def _run(flags: argparse.Namespace) -> int:
    corpus = flags.output_dir / CORPUS_DIR
    if flags.command and flags.data_path:
        raise UserError("Give either --data_path or a build command, not both.")
    if flags.check is not None and not flags.check.strip():
        raise UserError("--check needs a command, as in --check='\"$PROGRAM\" --test'.")
    command = (
        [] if flags.data_path or corpus.exists() else wrapped(flags.command, "make -j8")
    )
    workload, given = searched_workload(flags), load_recipe(flags.policy_path)
    with claim_directory(flags.output_dir, "--output_dir"):
        TuningFolder(flags.output_dir).old_tuning()  # Refuses a folder of other files.
        ending = capture(corpus, command, clang=flags.clang) if command else Ending(0)
        if ending.status and not ending.has_overflowed:
            shutil.rmtree(corpus, ignore_errors=True)
            note("Nothing is searched until the whole build is captured.")
            return ending.status
        if flags.command and not command:
            note(f"The build is not run again. To capture it anew, delete {corpus}.")
        if not flags.data_path:
            # A build that the user names is the user's own.
            is_trusted = workload.is_trusted or bool(flags.command)
            workload = dataclasses.replace(
                workload, data_paths=[corpus], is_trusted=is_trusted
            )
        allowed = tuple(sorted({name for names in flags.allow for name in names}))
        with private_scratch():
            return run_search(flags, workload, given, Scope(allowed), flags.check)


def main(argv: Sequence[str], prog: str) -> int:
    parser = new_parser(prog, __doc__)
    parser.add_argument(
        "--allow",
        type=_classes,
        action="append",
        default=[],
        metavar="CLASS[,CLASS]",
        help=f"also use changes that carry a risk: {', '.join(catalogue().classes)}",
    )
    parser.add_argument(
        "--check",
        metavar="COMMAND",
        help="tests for each result, which they find in $PROGRAM or $PROGRAM_DIR",
    )
    parser.add_argument(
        "--policy_path", default="builtin", help="a policy or a tuning to start from"
    )
    add_search_flags(parser)
    parser.add_argument("command", nargs=argparse.REMAINDER, help="-- BUILD COMMAND")
    return run_command(parser, argv, _run)
