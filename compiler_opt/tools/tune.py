"""Searches a corpus's programs for inlining and steps, which one compiler flag applies.

Ctrl-C keeps the best result so far, and the same command resumes.
"""

import argparse
from collections.abc import Sequence

from compiler_opt.base.claims import claim_directory
from compiler_opt.base.command import add_policy_flag, new_parser, run_command
from compiler_opt.base.scratch import private_scratch
from compiler_opt.recipe.folder import load_recipe
from compiler_opt.search.choices import TUNE
from compiler_opt.tools.searching import (
    add_search_flags,
    run_search,
    searched_workload,
)


@private_scratch()
def _run(flags: argparse.Namespace) -> int:
    workload, given = searched_workload(flags), load_recipe(flags.policy_path)
    workload.open()
    with claim_directory(flags.output_dir, "--output_dir"):
        return run_search(flags, workload, given, TUNE)


def main(argv: Sequence[str], prog: str) -> int:
    parser = new_parser(prog, __doc__)
    add_policy_flag(parser)
    add_search_flags(parser)
    return run_command(parser, argv, _run)
