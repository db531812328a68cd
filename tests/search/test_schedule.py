from types import SimpleNamespace

from compiler_opt.search.levers.schedule import ranked


def test_flags_get_the_first_round_even_after_a_slow_start():
    names = ("inlining", "steps", "flags")
    levers = [SimpleNamespace(name=name, is_exhausted=False) for name in names]
    state = SimpleNamespace(
        search=SimpleNamespace(rates={}, spent={}, tried_flags=[], step_rounds=0),
        budget=SimpleNamespace(
            whole=600, share_left=0.4, is_timed=True, build_seconds=55
        ),
        baseline=SimpleNamespace(size=SimpleNamespace(flash=3_000_000)),
    )
    assert ranked(levers, state)[0].name == "flags"
    state.search.tried_flags.append("outline-calls")
    assert ranked(levers, state)[0].name == "inlining"
