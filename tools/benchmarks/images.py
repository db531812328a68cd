"""Times `evaluate --binary` on firmware of two sizes, with debug information.

The code is picolibc's, from the Debian package. Each copy of it gets other names.
"""

import argparse
import sys
import tempfile
import time
from pathlib import Path

from builds import COMPILER_OPT, output_of

from compiler_opt.base.command import new_parser, run_command
from compiler_opt.binary.elf import SHF_EXECINSTR, ElfFile

_LIBRARY = "/usr/lib/picolibc/arm-none-eabi/lib/thumb/v7-m/nofp/libc.a"
_LINK = ["arm-none-eabi-ld", "-z", "muldefs", "--unresolved-symbols=ignore-all", "-e0"]


def _image(folder: Path, copies: int) -> Path:
    whole, image = folder / "whole.o", folder / f"{copies}.elf"
    members = output_of("ar", "t", _LIBRARY).split()
    output_of("ar", "x", _LIBRARY, cwd=folder)
    # Most of the rest is tables of characters.
    chosen = [name for name in members if "stdio" in name or "stdlib" in name]
    output_of(*_LINK, "-r", *chosen, "-o", whole, cwd=folder)
    parts = [folder / f"part{number}.o" for number in range(copies)]
    for part in parts:
        prefix = f"--prefix-symbols={part.stem}_"
        output_of("arm-none-eabi-objcopy", prefix, whole, part)
        marks = (f"--redefine-sym={part.stem}_${k}=${k}" for k in "td")
        output_of("arm-none-eabi-objcopy", *marks, part)
    output_of(*_LINK, *parts, "-o", image)
    return image


def _run(flags: argparse.Namespace) -> None:
    with tempfile.TemporaryDirectory() as name:
        for copies in (flags.copies, 10 * flags.copies):
            image = _image(Path(name), copies)
            elf, started = ElfFile(image.read_bytes()), time.monotonic()
            output_of(
                *COMPILER_OPT, "evaluate", f"--binary={image}", f"--html={name}/page"
            )
            stored = sum(s.size for s in elf.sections if s.is_stored)
            code = sum(s.size for s in elf.sections if s.flags & SHF_EXECINSTR)
            print(
                f"{stored:,} bytes, {code:,} of code, in "
                f"{sum(s.is_function for s in elf.symbols):,} functions: "
                f"{time.monotonic() - started:.1f} s"
            )


def main() -> int:
    parser = new_parser(None, __doc__)
    parser.add_argument(
        "--copies", type=int, default=3, help="in the smaller image, of 36 kB each"
    )
    return run_command(parser, None, _run)


if __name__ == "__main__":
    sys.exit(main())
