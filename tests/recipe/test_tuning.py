from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from compiler_opt.base.errors import UserError
from compiler_opt.recipe.catalogue import catalogue
from compiler_opt.recipe.tuning import Body, Calls, Tuning, format_tuning, parse_tuning

HEAD = "compiler_opt tuning 1\nstart policy\n"
names = st.text("ab_@/. #'\"\\é", min_size=1, max_size=6) | st.sampled_from(
    ["in", "at"]
)
calls = names.map(Calls) | st.builds(Calls, names, names, st.integers(0, 3))


@given(st.dictionaries(calls, st.booleans(), max_size=5), st.booleans())
def test_tunings_round_trip_sorted_and_with_either_line_ending(rules, over_heuristic):
    tuning = Tuning(rules, over_heuristic)
    text = format_tuning(tuning)
    parsed = parse_tuning(text.replace("\n", "\r\n"), Path())
    assert parsed == tuning and list(parsed.rules) == sorted(rules)


@given(st.lists(st.sampled_from(["keep", "in", "at", "f", "0", "2", "'", "#", "\n"])))
def test_any_line_is_read_or_refused_by_number(words):
    try:
        tuning = parse_tuning(HEAD + " ".join(words), Path("t"))
    except UserError as error:
        assert str(error).split(":")[1].isdigit()
    else:
        assert not any(tuning.rules.values())


@pytest.mark.parametrize(
    "text, message",
    [
        ("", "not a compiler_opt tuning"),
        ("compiler_opt tuning 4\nstart policy", "Upgrade"),
        ("compiler_opt tuning 1\nkeep f", "start policy"),
        (HEAD + "hot f except 12", ":3: expected 'hot'"),
        (HEAD + "speed fast", ":3: expected 'speed estimated'"),
        (HEAD + "<<<<<<< HEAD", ":3: expected"),
        (HEAD + "keep f\ninline f", ":4: an earlier line says the opposite"),
    ],
)
def test_a_bad_tuning_is_refused(text, message):
    with pytest.raises(UserError, match=message):
        parse_tuning(text, Path("t"))


def test_a_wider_rule_replaces_narrower_ones():
    tuning = Tuning({Calls("f", "g", 2): True, Calls("f", "h"): True, Calls("x"): True})
    assert len(tuning.updated({Calls("f", "g"): False}).rules) == 3
    assert tuning.updated({Calls("f"): False}).rules == {
        Calls("f"): False,
        Calls("x"): True,
    }


steps = st.lists(st.sampled_from(["gvn", "layout=7", "priority=0"]), min_size=1).map(
    tuple
)
bodies = st.builds(Body, st.text("a #'\\", min_size=1), st.integers(0, 2**32 - 1))


@given(
    st.builds(
        Tuning,
        prelink=st.sampled_from([None, "all", "policy", "heuristic", "deferred"]),
        stack_bytes=st.integers(0, 10**6),
        linker=st.sampled_from([None, "own", "wasm"]),
        flags=st.frozensets(
            st.sampled_from([n for n, f in catalogue().flags.items() if not f.internal])
        ),
        steps=st.dictionaries(bodies, steps, max_size=3),
        rules=st.just({}),
    )
)
def test_settings_flags_and_steps_come_back_as_they_were(tuning):
    assert parse_tuning(format_tuning(tuning), Path("t")) == tuning


@pytest.mark.parametrize(
    "line, message",
    [
        ("flag label-blocks", "there is no flag 'label-blocks'"),
        ("flag frame-pointer", "Did you mean 'frame-pointers'"),
        ("flag -fplugin=x.so", "no flag"),
        ("steps f 0000abcd gvm", "Did you mean 'gvn'"),
        ("steps f 0000abcd layout", "needs a seed"),
        ("steps f 0000abcd gvn=1", "takes no seed"),
        ("steps f gvn", "8-digit shape"),
        ("stack 1K", "number of bytes"),
        ("prelink never", "'heuristic'"),
    ],
)
def test_a_bad_line_is_named_with_its_fix(line, message):
    with pytest.raises(UserError, match=f"t:3: .*{message}"):
        parse_tuning(f"compiler_opt tuning 2\nstart policy\n{line}", Path("t"))


checksums = st.frozensets(st.integers(0, 0xFFFFFF).map("{:06x}".format), max_size=3)


@given(st.dictionaries(names | st.just("except"), checksums, max_size=3), st.booleans())
def test_hot_code_round_trips(hot, estimates_speed):
    tuning = Tuning(hot=hot, estimates_speed=estimates_speed)
    assert parse_tuning(format_tuning(tuning), Path()) == tuning
