"""MLGO's trace files: a TFRecord with one SequenceExample for each module."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
import tensorflow as tf
from google.protobuf.message import DecodeError

from compiler_opt.base.errors import UserError
from compiler_opt.base.files import staged_file
from compiler_opt.recipe.trace import Trace, joined
from compiler_opt.rl.constant import DECISION, REWARD
from compiler_opt.rl.data.rewards import Rollout
from compiler_opt.toolchain.probe import DEFAULT_DECISION

_FIX = "Make it with `python -m compiler_opt.tools.generate_default_trace`."


def write_traces(path: Path, rollouts: Iterable[Rollout]) -> None:
    with staged_file(path) as staged, tf.io.TFRecordWriter(str(staged)) as writer:
        for rollout in rollouts:
            writer.write(_to_example(rollout).SerializeToString(deterministic=True))


def _to_example(rollout: Rollout) -> tf.train.SequenceExample:
    example, trace = tf.train.SequenceExample(), rollout.trace
    lists = example.feature_lists.feature_list
    columns = [
        *zip(trace.names, trace.features.T, strict=True),
        (DECISION, trace.actions),
    ]
    for name, values in columns:
        steps = lists[name].feature
        for value in values.tolist():
            steps.add().int64_list.value.append(value)
    for reward in rollout.rewards.tolist():
        lists[REWARD].feature.add().float_list.value.append(reward)
    return example


def read_traces(location: Path) -> Trace:
    """All the decisions in a file, a folder of them, or the files of a pattern."""
    pattern = location / "*" if location.is_dir() else location
    files = [location] if location.is_file() else sorted(tf.io.gfile.glob(str(pattern)))
    if not files:
        raise UserError(f"There is no trace at {location}. {_FIX}")
    traces: list[Trace] = []
    for file in files:
        try:
            records = tf.data.TFRecordDataset(str(file)).as_numpy_iterator()
            traces += filter(None, map(_from_record, records))
        except (tf.errors.OpError, DecodeError, ValueError):
            raise UserError(f"{file} is cut short, or is not a trace. {_FIX}") from None
    if not traces:
        raise UserError(f"{location} holds no inlining decisions. {_FIX}")
    if len({trace.names for trace in traces}) > 1:
        raise UserError(f"The traces in {location} come from different LLVMs. {_FIX}")
    return joined(traces)


def _from_record(record: bytes) -> Trace | None:
    lists = tf.train.SequenceExample.FromString(record).feature_lists.feature_list
    scalars = {
        name: tf.io.FixedLenSequenceFeature([], tf.int64)
        for name, steps in lists.items()
        if steps.feature and len(steps.feature[0].int64_list.value) == 1
    }
    if DECISION not in scalars:
        return None
    _, columns = tf.io.parse_single_sequence_example(record, None, scalars)
    names = tuple(sorted(scalars.keys() - {DECISION, DEFAULT_DECISION}))
    features = np.stack([columns[name].numpy() for name in names], axis=1)
    return Trace(names, features, columns[DECISION].numpy())
