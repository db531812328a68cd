"""What a network sees of inlining's effect, and what compiles leave to the link."""

import dataclasses
import re

import pytest

from compiler_opt.plugin.library import (
    compile_flags,
    link_flags,
    plugin_for,
    read_trace,
)
from compiler_opt.recipe.folder import load_recipe
from compiler_opt.recipe.policy import LINK_INLINING, NO_NETWORKS
from compiler_opt.recipe.recipe import Recipe
from compiler_opt.toolchain.clang import identify
from tests.support import PROJECT, VERSIONS, constant_policy, linked_size, run

THUMB = "--target=thumbv7m-none-eabi"
PORT = "extern volatile int port;\n"
WORK = "port = port * 3 + x;"


def looking(inlines, **fields):
    network = constant_policy(inlines, "expected_saving")
    network = dataclasses.replace(network, in_compiles=True, **fields)
    recipe = Recipe(NO_NETWORKS.with_network(LINK_INLINING, network))
    return recipe.changed(estimates_speed=False)


@pytest.fixture
def compiled(tmp_path_factory):
    def compile_(source, recipe, *flags, version=22):
        folder = tmp_path_factory.mktemp("job")
        plugin = plugin_for(identify(f"clang-{version}"))
        library = plugin.stage(folder, recipe, None, logs="-flto" not in flags)
        argv = [
            f"clang-{version}",
            "-xc",
            "-Oz",
            "-S",
            "-emit-llvm",
            "-o-",
            *flags,
            "-",
        ]
        return run(*argv, *compile_flags(library), input=source).stdout, library

    return compile_


def features_by_call(library):
    trace = read_trace(library)
    sites = trace.call_sites
    rows = zip(sites.callees, sites.callers, trace.features.tolist(), strict=True)
    return {
        (sites.functions[callee], sites.functions[caller]): dict(
            zip(trace.names, row, strict=True)
        )
        for callee, caller, row in reversed(list(rows))
    }


def calls_of(name, text):
    return len(re.findall(rf"call .*@\w*{name}\w*\(", text))


@pytest.mark.parametrize("version", VERSIONS)
def test_it_sees_what_folds_away_and_what_dies(compiled, version):
    source = f"""{PORT}
        static void maybe(int x, int on) {{ if (on) {{ {WORK * 3} }} }}
        void off(int x) {{ maybe(x, 0); port = 1; }}
        void unknown(int x, int on) {{ maybe(x, on); port = 2; }}
        static void once(int x) {{ {WORK * 4} }}
        void shown(int x) {{ {WORK * 4} port = 0; }}
        void both(int x) {{ once(x); shown(x); }}"""
    seen = features_by_call(compiled(source, looking(False), version=version)[1])
    off, unknown = (seen["maybe", caller] for caller in ("off", "unknown"))
    assert off["call_growth_bytes"] < 0 < unknown["call_growth_bytes"]
    once, shown = (seen[callee, "both"] for callee in ("once", "shown"))
    assert (once["callee_dies"], shown["callee_dies"]) == (1, 0)
    assert shown["expected_saving"] < 0 < once["expected_saving"]


def test_it_counts_the_copies_that_a_linker_would_fold(compiled):
    source = PORT + "".join(
        f"""static void step{n}(int x) {{ {WORK * 3} port = {n == 2:d}; }}
        void user{n}(int x) {{ step{n}(x); port = {n}; }}"""
        for n in range(3)
    )
    seen = features_by_call(compiled(source, looking(False))[1])
    twin, other = (seen[f"step{n}", f"user{n}"] for n in (0, 2))
    assert (twin["callee_copies"], other["callee_copies"]) == (2, 1)
    assert twin["folded_growth"] > twin["total_growth"]


@pytest.mark.parametrize("version", VERSIONS)
def test_looking_changes_no_code_and_debug_information_no_feature(compiled, version):
    source, flags = (PROJECT / "checksum.c").read_text(), [f"-I{PROJECT}", THUMB]
    text, library = compiled(source, Recipe(), *flags, version=version)
    stock = [f"clang-{version}", "-xc", "-Oz", "-S", "-emit-llvm", "-o-", *flags, "-"]
    assert text == run(*stock, input=source).stdout
    with_debug = compiled(source, Recipe(), *flags, "-g", version=version)[1]
    plain, debug = (
        [each["call_growth_bytes"] for each in features_by_call(side).values()]
        for side in (library, with_debug)
    )
    assert any(plain) and plain == debug


def test_llvm_decides_about_a_huge_callee(compiled):
    source = f"""{PORT} void huge(int x) {{ {WORK * 400} }}
        void small(int x) {{ {WORK * 5} }}
        void user(int x) {{ huge(x); small(x); }}"""
    text, _ = compiled(source, looking(True))
    assert (calls_of("huge", text), calls_of("small", text)) == (1, 0)


def test_a_network_leaves_other_architectures_to_llvm(compiled):
    source = f"{PORT} void f(int x) {{ {WORK * 5} }} void g(int x) {{ f(x); f(x); }}"
    recipe = looking(True, architectures=("thumb",))
    assert calls_of("f", compiled(source, recipe, THUMB)[0]) == 0
    assert calls_of("f", compiled(source, recipe)[0]) == 2


DOUBTFUL = f"""{PORT} static int same(int x) {{ return x; }}
    static void once(int x) {{ {WORK * 4} }}
    void user(int x) {{ once(same(x)); }}"""


@pytest.mark.parametrize("version", VERSIONS)
def test_a_compile_for_lto_leaves_only_doubtful_calls(compiled, version):
    text, _ = compiled(DOUBTFUL, looking(True), THUMB, "-flto", version=version)
    assert (calls_of("once", text), calls_of("same", text)) == (1, 0)


@pytest.mark.parametrize(
    "more, target",
    [
        ('__attribute__((section(".ramfunc"))) void f(void) { port = 1; }', THUMB),
        ("", "--target=wasm32"),
    ],
)
def test_nothing_is_left_beside_placed_code_or_on_other_targets(compiled, more, target):
    text, _ = compiled(DOUBTFUL + more, looking(True), target, "-flto")
    assert calls_of("once", text) == 0


def test_a_copy_that_another_file_may_call_stays(compiled):
    source = f"""{PORT} static void inner(int x) {{ {WORK * 9} }}
        template <class T> void outer(T x) {{ inner(x); }}
        void user(int x) {{ outer(x); }}"""
    text, _ = compiled(source, looking(True), "-xc++", "-flto")
    assert re.search(r"define linkonce_odr .*outer", text)


def test_builtin_does_not_enlarge_thin_lto_without_section_gc(tmp_path):
    head = f"""{PORT} template <int K> struct Part {{
            int sum = K;
            void add(int x) {{ {WORK} port = K; port = sum += x; }}
            int all(int x) {{ add(x); if (x > K) port = x; port = 3; return sum; }} }};
        template <int K, int N> int parts(int x) {{
            if constexpr (N) return Part<K>().all(x) + parts<K + 1, N - 1>(x);
            return x; }}
        int other(int);"""
    (tmp_path / "a.cpp").write_text(
        head + "int other(int x) { return parts<50, 12>(x); }"
    )
    (tmp_path / "b.cpp").write_text(
        head + "volatile int port; int main() { return other(port) + parts<1, 12>(2); }"
    )
    library = plugin_for(identify("clang-22")).install(load_recipe("builtin"))
    argv = "clang++-22 -Oz -flto=thin -fno-exceptions -fuse-ld=lld a.cpp b.cpp".split()
    run(*argv, "-o", "stock", cwd=tmp_path)
    run(
        *argv, *compile_flags(library), *link_flags(library), "-o", "ours", cwd=tmp_path
    )
    stock, ours = (linked_size(tmp_path / name).flash for name in ("stock", "ours"))
    assert ours <= 1.003 * stock
