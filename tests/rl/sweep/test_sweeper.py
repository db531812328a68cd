import pytest
from hypothesis import given
from hypothesis import strategies as st

from compiler_opt.base.errors import UserError
from compiler_opt.build.comparison import Comparison
from compiler_opt.rl.sweep.folder import bind_folder
from compiler_opt.rl.sweep.grid import Setting, parse_axis
from compiler_opt.rl.sweep.judge import Subject
from compiler_opt.rl.sweep.sweeper import Standing, Sweeper
from compiler_opt.rl.sweep.trial import Allowance, Result, Trial
from compiler_opt.tools.sweep import publish

literals = st.recursive(
    st.integers() | st.text("a,'\"\\[)", max_size=4),
    lambda inner: st.tuples(inner, inner) | st.dictionaries(st.just("k"), inner),
    max_leaves=4,
)


@given(st.lists(literals.map(repr) | st.just("@a/b()"), min_size=1, unique=True))
def test_an_axis_splits_into_its_values(values):
    assert parse_axis(f"a/B.c = [{' , '.join(values)}]") == [
        f"a/B.c={v}" for v in values
    ]


@pytest.mark.parametrize("text", ["a", "a=1", "a=[]", "=[1]", "a=[(1, 2]"])
def test_a_bad_axis_is_refused(text):
    with pytest.raises(UserError, match="list of its values"):
        parse_axis(text)


def test_the_budget_of_a_clear_loser_goes_to_copies_of_the_leaders(
    tmp_path, monkeypatch
):
    savings, spent = {"good": (50, 60), "close": (40, 48), "poor": (5, 10)}, {}

    def run(trial, allowance, share):
        spent[trial] = share
        saved = 70 if trial.copy_of else savings[trial.setting.name][trial.seed]
        return Result(Comparison(1000, 1000 - saved), trial.folder, [])

    monkeypatch.setattr(Trial, "run", run)
    settings = [Setting(name, (name,)) for name in reversed(savings)]
    sweeper = Sweeper(tmp_path, Allowance(100, None, [], 2, {}), num_seeds=2)
    good, close, poor = sweeper.run(settings, stops_losers=True)
    assert [each.was_stopped for each in (good, close, poor)] == [False, False, True]
    assert (good.mean, len(good.copies), close.copies) == (5.5, 2, [])
    assert sum(spent.values()) == 6


def test_a_new_winner_replaces_the_old_ones_files_and_not_the_users(tmp_path):
    (tmp_path / "best-edited.gin").touch()
    results = [Result(Comparison(10, 9), tmp_path, [])]
    publish([Standing(Setting("a+b", ("a", "b")), results)], tmp_path)
    assert "a run of best.gin" in (tmp_path / "best-2.gin").read_text()
    publish([Standing(Setting("c", ("c",)), results)], tmp_path)
    assert {p.name for p in tmp_path.glob("*.gin")} == {"best.gin", "best-edited.gin"}


def test_the_table_says_what_its_sizes_are_and_ranks_by_the_saving(tmp_path, capsys):
    standings = [
        Standing(Setting(name, (name,)), [Result(size, tmp_path / name, [], estimated)])
        for name, size, estimated in [
            ("large", Comparison(100, 80), False),
            ("small", Comparison(10, 9), True),
        ]
    ]
    publish(standings, tmp_path)
    printed = capsys.readouterr().out
    assert "estimated linked sizes" in printed and "baselines differ" in printed
    assert f"smaller than the baseline: {tmp_path / 'large'}" in printed


def test_a_folder_takes_new_settings_and_refuses_another_corpus(tmp_path, capsys):
    first, second = Setting("a", ("x",)), Setting("b", ("y",))
    corpus, other = Subject("modules", "links"), Subject("other modules", "links")
    bind_folder(tmp_path, {first: corpus})
    relinked = corpus._replace(links="other links")
    for subjects in (
        {second: other},
        {first: other, second: corpus},
        {first: relinked},
    ):
        with pytest.raises(UserError, match="another corpus"):
            bind_folder(tmp_path, subjects)
    bind_folder(tmp_path, {first: corpus, second: other})
    assert not capsys.readouterr().err
    bind_folder(tmp_path, {Setting("a", ("edited",)): corpus})
    assert f"stay in {tmp_path / first.key}" in capsys.readouterr().err
