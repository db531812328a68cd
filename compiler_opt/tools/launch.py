"""Runs a compiler command under a policy, with no plugin."""

import argparse
from collections.abc import Sequence

from compiler_opt.base.command import add_policy_flag, new_parser, run_command, wrapped
from compiler_opt.plugin.launcher import launch


def _run(flags: argparse.Namespace) -> None:
    launch(flags.policy_path, wrapped(flags.command, "clang++ -Oz -c main.cpp"))


def main(argv: Sequence[str], prog: str) -> int:
    parser = new_parser(prog, __doc__)
    add_policy_flag(parser)
    parser.add_argument("command", nargs=argparse.REMAINDER, help="-- clang ARGS")
    return run_command(parser, argv, _run)
