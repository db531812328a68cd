"""Learns what a clang can do by trying it, and chooses one that can train."""

import dataclasses
import tempfile
from pathlib import Path

import numpy as np

from compiler_opt.base.errors import UserError
from compiler_opt.toolchain.channel import Channel, Decide
from compiler_opt.toolchain.clang import INSTALL_HINT, Clang, identify, installed_clangs
from compiler_opt.toolchain.process import ToolError, supervised

DEFAULT_DECISION = "inlining_default"

# Two call sites. The heuristic inlines the first and keeps the second.
PROBE_SOURCE = """
void sink(int);
int tiny(int x) { return x + 1; }
#define FOUR(x) sink(x); sink(x * 3); sink(x * 5); sink(x * 7);
int large(int x) { FOUR(x) FOUR(x + 1) FOUR(x + 2) FOUR(x + 3) return x; }
int caller(int x) { return large(tiny(x)); }
"""


@dataclasses.dataclass(frozen=True)
class Capabilities:
    clang: Clang
    features: tuple[str, ...]
    # Where the channel puts the heuristic's choice. clang 19 writes it over
    # another feature; None means that this clang does not reveal it.
    default_slot: str | None


def _observe(clang: Clang, *, include_default: bool) -> dict[str, list[int]]:
    """Each feature's values at the probe's call sites."""
    columns: dict[str, list[int]] = {}

    def advisor(names: tuple[str, ...]) -> Decide:
        def decide(values: np.ndarray) -> bool:
            for name, value in zip(names, values.tolist(), strict=True):
                columns.setdefault(name, []).append(value)
            return False

        return decide

    with tempfile.TemporaryDirectory() as name, Channel(Path(name)) as channel:
        Path(name, "probe.c").write_text(PROBE_SOURCE)
        flags = channel.flags(include_default=include_default)
        argv = [clang.path, "-Oz", "-c", "probe.c", *flags]
        with supervised(argv, timeout=20, cwd=Path(name)) as child:
            channel.serve(child, advisor)
    if not columns:
        raise ToolError("it compiled the probe without asking about its calls")
    return columns


def probe(clang: Clang) -> Capabilities:
    try:
        plain = _observe(clang, include_default=False)
        labelled = _observe(clang, include_default=True)
    except ToolError as error:
        reason = str(error).partition("\n")[0]
        raise UserError(
            f"{clang} is too old, or lacks LLVM's interactive inlining channel: "
            f"{reason}\n{INSTALL_HINT}"
        ) from None
    slots = [
        name
        for name, values in labelled.items()
        if values[:2] == [1, 0] and values != plain.get(name)
    ]
    return Capabilities(clang, tuple(plain), slots[0] if slots else None)


def choose_clang(name: str | None, bitcode_major: int | None = None) -> Capabilities:
    """The named clang, or the best one on PATH for bitcode from that LLVM."""
    candidates = [identify(name)] if name else installed_clangs()
    if not candidates:
        raise UserError(f"No clang was found on PATH. {INSTALL_HINT}")
    if bitcode_major is not None:
        newest = max(candidates, key=lambda clang: clang.major)
        if newest.major < bitcode_major:
            raise UserError(
                f"The corpus's bitcode comes from LLVM {bitcode_major}, which is "
                f"newer than {newest}. Install and use clang-{bitcode_major}, or "
                "make the corpus again with this clang."
            )
        able = [clang for clang in candidates if clang.major >= bitcode_major]
        candidates = sorted(able, key=lambda clang: clang.major)
    for clang in candidates[:-1]:
        try:
            return probe(clang)
        except UserError:
            continue
    return probe(candidates[-1])
