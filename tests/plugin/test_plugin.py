import dataclasses
import struct

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from compiler_opt.build.jobs import Job
from compiler_opt.build.workload import Workload
from compiler_opt.plugin.log import parse_log
from compiler_opt.recipe.policy import Standardizer
from compiler_opt.recipe.recipe import Recipe
from compiler_opt.recipe.storage import load_policy
from compiler_opt.toolchain.process import ToolError
from tests.support import VERSIONS, random_policy, shipped_inliner


@pytest.mark.parametrize("version", VERSIONS)
def test_the_plugin_and_the_channel_make_the_same_decisions(corpora, version):
    selection, plugin = Workload([corpora(version)], route="plugin").open()
    channel = dataclasses.replace(plugin, plugin=None)
    # It has no template of its own, whose copy only the plugin would keep.
    (module,) = (m for m in selection.modules if "stock" in m.name)
    fancy = random_policy(
        channel.features, 1, "tanh", with_sqrt=True, with_z_score=True
    )
    scale, shift = np.random.default_rng(0).random(
        (2, fancy.normalizer.width), np.float32
    )
    fancy = dataclasses.replace(fancy, standardizer=Standardizer(scale, shift, 1.5))
    builtin = load_policy(shipped_inliner())
    for policy, seed in [(None, None), (builtin, None), (builtin, 2**62), (fancy, 5)]:
        job = Job(module, Recipe(policy), seed, record=True, keep_output=True)
        fast, slow = plugin.run(job), channel.run(job)
        shared = fast.trace.only(slow.trace.names)
        assert len(shared) > 50 and shared.names == slow.trace.names
        assert (shared.features == slow.trace.features).all()
        assert (fast.trace.actions == slow.trace.actions).all()
        assert fast.output == slow.output
        if policy:
            assert fast.trace.logits == pytest.approx(slow.trace.logits, abs=1e-5)
        else:
            assert fast.output == plugin.run(Job(module, keep_output=True)).output


def test_the_log_names_callers_and_callees(opened):
    modules, compiler = opened
    module = next(module for module in modules if module.name == "checksum.o")
    sites = compiler.run(Job(module, record=True)).trace.call_sites
    names = np.array(sites.functions)
    calls = set(zip(names[sites.callers], names[sites.callees], strict=True))
    assert {("mix", "rotate"), ("checksum", "mix"), ("checksum", "fold")} <= calls


def block(value, callee):
    names = b"module\0feature\0main\0\0" + callee + b"\0a.c\0"
    return (
        struct.pack("=3Q5q2d", 1, 1, len(names), value, 1, -1, 0, 1, 0.0, 2.0) + names
    )


@given(st.lists(st.integers(-99, 99), min_size=1, max_size=4))
def test_the_blocks_of_a_log_are_joined(values):
    trace = parse_log(b"".join(block(value, b"f%d" % value) for value in values))
    assert trace.features[:, 0].tolist() == values
    sites = trace.call_sites
    assert [sites.functions[i] for i in sites.callees] == [f"f{v}" for v in values]


@given(st.integers(1, len(block(0, b"f")) - 1))
def test_a_cut_log_is_refused(length):
    with pytest.raises(ToolError, match="damaged"):
        parse_log(block(0, b"f")[:length])
