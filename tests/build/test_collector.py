import dataclasses
import sys
import time
from functools import partial

import pytest

from compiler_opt.base.command import new_parser, run_command
from compiler_opt.base.errors import UserError
from compiler_opt.build.cache import ResultCache
from compiler_opt.build.jobs import Job
from compiler_opt.build.pool import local_pool
from compiler_opt.recipe.recipe import Recipe
from compiler_opt.toolchain.process import run as run_tool
from tests.support import constant_policy, local_collector, script


def test_a_failed_module_is_reported_and_the_rest_go_on(opened, capsys):
    (first, second, _), compiler = opened
    broken = dataclasses.replace(
        first, command=(*first.command, "-no-such"), digest="x"
    )
    with local_collector(compiler, 2) as collector:
        failed, fine = collector.run([Job(broken), Job(second)])
        assert failed is None and fine.size.text > 0
        assert "unknown argument: '-no-such'" in capsys.readouterr().err
        with pytest.raises(UserError, match="All 1 modules failed"):
            collector.run_some([Job(broken)])


@pytest.mark.parametrize(
    "body, message",
    [
        ("exec sleep 600", "timed out"),
        ("kill -SEGV $$", "signal 11"),
        ("exit 0", "no object"),
    ],
)
@pytest.mark.parametrize("route", ["plugin", "channel"])
def test_a_compiler_that_hangs_or_dies_is_a_failure(
    opened, tmp_path, body, message, route
):
    modules, compiler = opened
    compiler = dataclasses.replace(
        compiler,
        launcher=str(script(tmp_path / "launcher", body)),
        timeout=1,
        plugin=compiler.plugin if route == "plugin" else None,
    )
    assert (
        message in compiler.run(Job(modules[0], Recipe(constant_policy(True)))).message
    )


def test_baselines_are_cached(opened, tmp_path):
    modules, compiler = opened
    launcher = script(tmp_path / "count", f'echo >>{tmp_path}/runs; exec "$@"')
    sizes = []
    for _ in range(2):
        with local_collector(
            dataclasses.replace(compiler, launcher=str(launcher)), 1
        ) as pool:
            sizes.append(pool.run([Job(modules[0])])[0].size)
    assert sizes[0] == sizes[1] and len((tmp_path / "runs").read_text()) == 1


def test_the_cache_drops_what_was_used_longest_ago(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    cache = ResultCache()
    for key in "abc":
        cache.store(key, key * 1000)
        time.sleep(0.02)
    cache.load("a")
    cache.trim(limit_bytes=2500)
    assert [bool(cache.load(key)) for key in "abc"] == [True, False, True]


def test_a_compiler_that_needs_too_much_memory_is_a_failure(opened, tmp_path):
    modules, compiler = opened
    glutton = script(
        tmp_path / "launcher", f'{sys.executable} -c "bytearray(1<<30)" && exec "$@"'
    )
    compiler = dataclasses.replace(compiler, launcher=str(glutton), memory_gb=0.5)
    assert "MemoryError" in compiler.run(Job(modules[0])).message
    assert dataclasses.replace(compiler, launcher=None).run(Job(modules[0])).size.text


def test_a_full_disk_is_not_blamed_on_the_module(opened, tmp_path):
    modules, compiler = opened
    full = script(tmp_path / "launcher", 'exec "$@" -o /dev/full')
    with local_collector(dataclasses.replace(compiler, launcher=str(full)), 1) as pool:
        with pytest.raises(OSError, match="No space"):
            pool.run([Job(modules[0], record=True)])
        assert not pool.failures


def test_a_tools_complaint_about_a_full_disk_needs_no_disk(monkeypatch, capsys):
    monkeypatch.setattr("tempfile.TemporaryFile", partial(open, "/dev/full", "w+b"))
    link = ["clang-22", "-fuse-ld=lld", "-shared", "-xc", "/dev/null", "-o/dev/full"]
    assert run_command(new_parser(None, ""), [], lambda _: run_tool(link, 60)) == 1
    assert "is full. Free some space" in capsys.readouterr().err


def test_the_largest_modules_start_first(opened, tmp_path):
    modules, compiler = opened
    launcher = script(tmp_path / "launcher", f'echo "$@" >>{tmp_path}/order; exec "$@"')
    modules = sorted(modules, key=lambda module: module.bitcode_bytes)
    with local_collector(
        dataclasses.replace(compiler, launcher=str(launcher)), 1
    ) as collector:
        episodes = collector.run([Job(module, record=True) for module in modules])
    assert [episode.unit for episode in episodes] == modules
    started = [
        line.split()[-3] for line in (tmp_path / "order").read_text().splitlines()
    ]
    assert started == [str(module.bitcode) for module in reversed(modules)]


def test_workers_have_no_tensorflow_even_if_their_parent_does(opened):
    from compiler_opt.rl.tf.start import start_tensorflow

    start_tensorflow()
    with local_pool(opened[1], 1) as pool:
        loaded = pool.call(eval, "list(__import__('sys').modules)").result()
    assert "compiler_opt" in loaded and "tensorflow" not in loaded
