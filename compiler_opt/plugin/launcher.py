"""Runs one compiler command of a user's build under a policy, through the channel.

A build runs this for every file, so NumPy is imported only if there is work for it.
"""

import contextlib
import os
import signal
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from compiler_opt.base.console import note, warn
from compiler_opt.base.errors import UserError
from compiler_opt.base.files import cache_dir, digest
from compiler_opt.recipe.tuning import STACK_BYTES
from compiler_opt.toolchain.driver import (
    lto_kind,
    optimizes_for_size,
    parse_jobs,
    with_flags,
)
from compiler_opt.toolchain.process import Child, ToolError, become, exit_like, run

_FORWARDED = (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM)
_OPTIMIZING_ACTIONS = {"-emit-obj", "-S", "-emit-llvm", "-emit-llvm-bc"}


def launch(policy_path: str, argv: Sequence[str]) -> NoReturn:
    """Ends this process as the command ends."""
    if not (job := _compile_for_size(argv)):
        become(argv)
    exit_like(_run_under_policy(policy_path, argv, job))


def stack_flags(command: Sequence[str]) -> list[str]:
    """The channel shows no frames, but LLVM can refuse a callee with a large one."""
    if any("inline-max-stacksize" in arg for arg in command):
        return []
    return ["-mllvm", f"-inline-max-stacksize={STACK_BYTES}"]


def _compile_for_size(argv: Sequence[str]) -> Sequence[str] | None:
    """The command's job that optimises for size, if it has one."""
    # The level may also come from a response file, a configuration or a wrapper.
    hints = ("-O", "@", "--config", "-c")
    if "-###" in argv or not any(arg.startswith(hints) for arg in argv):
        return None
    try:
        listing = run(with_flags(argv, ["-###"]), timeout=60)
    except ToolError:
        # The same command is about to fail in the compiler's own words, unless it
        # reads a pipe that only it inherits.
        reads_pipe = any("/fd/" in arg for arg in argv)
        return argv if reads_pipe and optimizes_for_size(argv) else None
    if "clang version" not in listing and optimizes_for_size(argv):
        raise UserError(
            f"{argv[0]} is not clang, so no policy can apply. For GCC, name the "
            "folder of a `compiler-opt shrink` of that build."
        )
    jobs = (job for job in parse_jobs(listing) if "-cc1" in job[:3])
    return next(
        (j for j in jobs if _OPTIMIZING_ACTIONS & set(j) and optimizes_for_size(j)),
        None,
    )


def _note_once_a_day(message: str) -> None:
    """A build would repeat it for every file."""
    with contextlib.suppress(OSError, UserError):
        (cache_dir("notes") / digest(message, time.strftime("%F"))).touch(
            exist_ok=False
        )
        note(message)


def _run_under_policy(policy_path: str, argv: Sequence[str], job: Sequence[str]) -> int:
    environment = dict(os.environ)
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # Its threads take long to start.
    from compiler_opt.recipe.advisors import follow_policy
    from compiler_opt.recipe.folder import load_recipe
    from compiler_opt.toolchain.channel import Channel

    recipe = load_recipe(policy_path)
    assert recipe.policy
    if not recipe.policy.layers:
        raise UserError(
            "The launcher applies only a network for inlining, and this policy has "
            "none. Use `compiler-opt flags`."
        )
    if lto_kind(job) and not recipe.before_link.inlines:
        warn(
            "this policy acts in the LTO link, so it needs `compiler-opt flags --link`."
        )
        os.environ.clear()
        os.environ.update(environment)
        become(argv)
    if recipe.code_networks:
        _note_once_a_day(
            f"The launcher applies the inlining of {policy_path}. Its "
            f"{', '.join(recipe.code_networks)} need `compiler-opt flags`."
        )
    advisor = follow_policy(recipe.policy)
    with tempfile.TemporaryDirectory() as scratch, Channel(Path(scratch)) as channel:
        # -Xclang keeps the channel from the assembler and the linker.
        flags = [
            arg
            for flag in (*channel.flags(), *stack_flags(job))
            for arg in ("-Xclang", flag)
        ]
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
