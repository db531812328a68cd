"""Fits a vocabulary, one file of quantiles for each feature, to a trace."""

import argparse
import math
import sys
from collections.abc import Sequence

import numpy as np

from compiler_opt.base.command import (
    fraction,
    new_parser,
    path,
    positive_int,
    run_command,
)
from compiler_opt.base.console import note
from compiler_opt.base.errors import check_number
from compiler_opt.base.gin_files import add_gin_flags, parse_gin
from compiler_opt.recipe.vocabulary import fit_vocabulary, write_vocabulary
from compiler_opt.rl.tf.start import start_tensorflow

__all__: list[str] = []


def _run(flags: argparse.Namespace) -> None:
    check_number("--num_buckets", flags.num_buckets, 2, 1_000_000)
    start_tensorflow()
    from compiler_opt.rl import train_eval  # noqa: F401  (for training's gin files)
    from compiler_opt.rl.tf.trace_file import read_traces

    parse_gin(flags.gin_files, flags.gin_bindings)
    trace = read_traces(flags.input)
    count = math.ceil(flags.sampling_fraction * len(trace))
    sample = np.random.default_rng(0).permutation(trace.features)[:count]
    columns = dict(zip(trace.names, sample.T, strict=True))
    write_vocabulary(flags.output_dir, fit_vocabulary(columns, flags.num_buckets))
    note(f"Wrote {len(columns)} features' quantiles, from {count:,} decisions.")


def main(argv: Sequence[str] | None = None) -> int:
    parser = new_parser(None, __doc__)
    parser.add_argument(
        "--input", type=path, required=True, help="a trace from generate_default_trace"
    )
    parser.add_argument("--output_dir", type=path, required=True)
    parser.add_argument("--num_buckets", type=positive_int, default=1000)
    parser.add_argument(
        "--sampling_fraction",
        type=fraction,
        default=1.0,
        help="the share of decisions to use",
    )
    add_gin_flags(parser)
    return run_command(parser, argv, _run)


if __name__ == "__main__":
    sys.exit(main())
