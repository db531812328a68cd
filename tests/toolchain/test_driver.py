from hypothesis import given
from hypothesis import strategies as st

from compiler_opt.toolchain.driver import driver_jobs, optimization_level, with_flags

words = st.lists(st.text("ab \"'\\${}é=-", min_size=1, max_size=8), max_size=5)


@given(st.lists(words, max_size=1))
def test_jobs_are_read_as_clang_quotes_them(tmp_path_factory, groups):
    defines = [f"X={word}" for group in groups for word in group]
    argv = ["clang-22", "-c", "-xc", "/dev/null", *(f"-D{d}" for d in defines)]
    (job,) = driver_jobs(argv, tmp_path_factory.getbasetemp())
    assert [arg for arg in job if arg.startswith("X=")] == defines


def test_the_last_level_counts():
    assert optimization_level(["-O2", "-Oz", "-ObjC"]) == "-Oz"
    assert optimization_level(["-c"]) == "-O0"


def test_flags_go_before_a_double_dash():
    assert with_flags(["cc", "--", "a.c"], ["-x"]) == ["cc", "-x", "--", "a.c"]
