"""Runs one compiler command of a user's build under a policy, through the channel.

A build runs this for every file, so NumPy is imported only if there is work for it.
"""

import contextlib
import os
import signal
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from compiler_opt.base.errors import UserError
from compiler_opt.llvm.driver import optimizes_for_size, parse_jobs, with_flags
from compiler_opt.llvm.process import Child, ToolError, become, exit_like, run

_FORWARDED = (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM)
_OPTIMIZING_ACTIONS = {"-emit-obj", "-S", "-emit-llvm", "-emit-llvm-bc"}


def launch(policy_path: str, argv: Sequence[str]) -> NoReturn:
    """Ends this process as the command ends."""
    if not _optimizes_code_for_size(argv):
        become(argv)
    exit_like(_run_under_policy(policy_path, argv))


def _optimizes_code_for_size(argv: Sequence[str]) -> bool:
    # The level may also come from a response file, a configuration or a wrapper.
    hints = ("-O", "@", "--config", "-c")
    if "-###" in argv or not any(arg.startswith(hints) for arg in argv):
        return False
    try:
        listing = run(with_flags(argv, ["-###"]), timeout=60)
    except ToolError:
        # The same command is about to fail in the compiler's own words, unless it
        # reads a pipe that only it inherits.
        return optimizes_for_size(argv) and any("/fd/" in arg for arg in argv)
    if "clang version" not in listing and optimizes_for_size(argv):
        raise UserError(
            f"{argv[0]} is not clang, so no policy can apply. Build with clang, or "
            "without the launcher."
        )
    return any(
        "-cc1" in job[:3] and _OPTIMIZING_ACTIONS & set(job) and optimizes_for_size(job)
        for job in parse_jobs(listing)
    )


def _run_under_policy(policy_path: str, argv: Sequence[str]) -> int:
    environment = dict(os.environ)
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # Its threads take long to start.
    from compiler_opt.llvm.channel import Channel
    from compiler_opt.recipe.advisors import follow_policy
    from compiler_opt.recipe.storage import load_policy

    policy = load_policy(policy_path)
    policy.check_untuned("the launcher")
    advisor = follow_policy(policy)
    with tempfile.TemporaryDirectory() as scratch, Channel(Path(scratch)) as channel:
        # -Xclang keeps the channel from the assembler and the linker.
        flags = [arg for flag in channel.flags() for arg in ("-Xclang", flag)]
        try:
            clang = Child(with_flags(argv, flags), None, inherit=True, env=environment)
            with contextlib.closing(clang):
                for number in _FORWARDED:
                    signal.signal(number, lambda n, _: clang.process.send_signal(n))
                try:
                    channel.serve(clang, advisor)
                    return clang.process.wait()
                finally:
                    clang.stop_gently()
        except ToolError as error:
            raise UserError(f"{error}. Run `compiler-opt doctor`.") from None
