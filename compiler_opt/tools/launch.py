"""Runs a compiler command under a policy, or under the result of a search."""

from collections.abc import Sequence

from compiler_opt.plugin.tuned_launcher import TunedLauncher, tuned_folder


def _launch(policy_path: str, command: Sequence[str]) -> int:
    if not (folder := tuned_folder(policy_path)):
        from compiler_opt.plugin.launcher import launch

        launch(policy_path, command)
    if (status := TunedLauncher(folder).run(command)) < 0:
        from compiler_opt.toolchain.process import exit_like

        exit_like(status)
    return status


def _parsed_and_run(argv: Sequence[str], prog: str, error: BaseException | None) -> int:
    import argparse

    from compiler_opt.base.command import (
        add_policy_flag,
        new_parser,
        run_command,
        wrapped,
    )

    def run(flags: argparse.Namespace) -> int:
        if error:
            raise error
        return _launch(
            flags.policy_path, wrapped(flags.command, "clang++ -Oz -c main.cpp")
        )

    parser = new_parser(prog, __doc__)
    add_policy_flag(parser)
    parser.add_argument("command", nargs=argparse.REMAINDER, help="-- COMPILER ARGS")
    return run_command(parser, argv, run)


def main(argv: Sequence[str], prog: str) -> int:
    """A build runs this for every file, so its usual form imports no parser."""
    flag, _, policy_path = "".join(argv[:1]).partition("=")
    if (
        flag != "--policy_path"
        or argv[1:2] != ["--"]
        or not argv[2:]
        or not tuned_folder(policy_path)
    ):
        return _parsed_and_run(argv, prog, None)
    try:
        return _launch(policy_path, argv[2:])
    except (Exception, KeyboardInterrupt) as error:
        return _parsed_and_run(argv, prog, error)
