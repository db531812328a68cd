import json
import struct

import pytest
from hypothesis import given
from hypothesis import strategies as st

from compiler_opt.toolchain.channel import Header, Parser
from compiler_opt.toolchain.process import ToolError

SPECS = [
    {"name": "first", "type": "int64_t", "shape": [1]},
    {"name": "embedding", "type": "float", "shape": [3]},
    {"name": "second", "type": "int64_t", "shape": [1]},
]
HEADER = json.dumps({"features": SPECS}).encode() + b'\n{"context":""}\n'
# 10 is a newline, which must not end a tensor.
values = st.one_of(st.just(10), st.integers(-(2**63), 2**63 - 1))


@given(st.lists(st.tuples(values, values), max_size=5), st.integers(1, 200))
def test_any_chunking_gives_the_same_rows(rows, chunk):
    stream = HEADER + b"".join(
        b'{"observation":%d}\n' % i + struct.pack("=q3fq", a, 1, 2, 3, b) + b"\n"
        for i, (a, b) in enumerate(rows)
    )
    parser = Parser()
    header, *found = [
        message
        for start in range(0, len(stream), chunk)
        for message in parser.feed(stream[start : start + chunk])
    ]
    assert header.names == ("first", "second")
    assert [tuple(row) for row in found] == rows


@given(st.binary(max_size=80))
def test_noise_is_refused_or_waited_on(noise):
    try:
        messages = list(Parser().feed(HEADER + noise))
    except ToolError:
        return
    assert isinstance(messages[0], Header)


def test_tensors_that_do_not_match_the_header_are_refused():
    with pytest.raises(ToolError, match="do not match"):
        list(Parser().feed(HEADER + b'{"observation":0}\n' + bytes(40)))
