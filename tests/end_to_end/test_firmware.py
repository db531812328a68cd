"""The example firmware: it overflows its flash, is made to fit, and runs under QEMU."""

import json
import re
import shutil

import pytest
from selenium.webdriver.common.by import By
from selenium.webdriver.support.select import Select

from compiler_opt.binary.regions import parse_usage
from compiler_opt.recipe.tuning import read_tuning
from tests.support import ROOT, cli, evaluate, policy_flags, run

EXAMPLE = ROOT / "tools/example_firmware"


def output_and_stack(folder, *variables):
    printed, _, stack = run(
        "make", "-s", "run", *variables, cwd=folder
    ).stdout.rpartition("stack=")
    return printed, int(stack)


@pytest.fixture(scope="module")
def shrunk(tmp_path_factory):
    folder = shutil.copytree(EXAMPLE, tmp_path_factory.mktemp("firmware") / "logger")
    done = cli(
        "shrink", "--output_dir=small", "--max_compiles=100", "--", "make", cwd=folder
    )
    assert "will not fit in region 'FLASH'" in done.stderr
    assert re.search(r"FLASH has .* to spare", done.stdout)
    assert "does not build" not in done.stdout, "trials work while it overflows"
    return folder


def test_it_fits_runs_and_is_measured_as_other_tools_do(shrunk, tmp_path):
    roomy = shutil.copytree(EXAMPLE, tmp_path / "roomy")
    script = (roomy / "board.ld").read_text()
    (roomy / "board.ld").write_text(
        re.sub(r"LENGTH = \d+$", "LENGTH = 8K", script, flags=re.M)
    )
    expected, plain_stack = output_and_stack(roomy)
    assert "count=66" in expected

    usage = ["-Wl,--print-memory-usage"]
    flags, link = (
        policy_flags(shrunk / "small", 22, *more) for more in ([], ["--link"])
    )
    variables = [f"FLAGS={' '.join(flags)}", f"LINK_FLAGS={' '.join(link + usage)}"]
    regions = parse_usage(run("make", "-sB", *variables, cwd=shrunk).stdout)
    printed, stack = output_and_stack(shrunk)
    assert printed == expected

    (program,) = evaluate(shrunk / "small/corpus", shrunk / "small")["programs"]
    before, after = (program["footprint"][side] for side in ("baseline", "policy"))
    assert [(r["used"], r["size"]) for r in after["regions"]] == [
        (r.used, r.size) for r in regions
    ]
    assert before["regions"][0]["used"] > regions[0].size
    assert after["ram"] == before["ram"] == regions[1].used
    for folder, sizes, high_water in [
        (roomy, before, plain_stack),
        (shrunk, after, stack),
    ]:
        run("llvm-objcopy-22", "-O", "binary", "logger.elf", "image", cwd=folder)
        assert sizes["flash"] == (folder / "image").stat().st_size
        assert sizes["flash"] == sum(sizes["kinds"].values())
        chain = sizes["stack"]["reset"]
        assert high_water <= chain["bytes"] <= 1.25 * high_water and not chain["doubts"]
        assert list(sizes["stack"]) == ["reset", "fault"]


def test_as_it_is_it_does_not_fit(shrunk):
    done = cli(
        "evaluate",
        "--data_path=small/corpus",
        "--policy_path=none",
        cwd=shrunk,
        status=3,
    )
    assert "does NOT fit" in done.stdout and re.search(r"\d+ OVER", done.stderr)


def test_the_page_sorts_and_drills_down_in_chromium(shrunk, tmp_path, browser):
    stored = evaluate(shrunk / "small/corpus", shrunk / "small")
    markup = "</script><img src=x onerror=alert(1)>"
    stored["programs"][0]["footprint"]["policy"]["symbols"][0]["name"] = markup
    (tmp_path / "main.json").write_text(json.dumps(stored))
    flags = [f"--against={tmp_path}/main.json", f"--html={tmp_path}/page.html"]
    cli(
        "evaluate",
        "--data_path=small/corpus",
        "--policy_path=small",
        *flags,
        cwd=shrunk,
    )
    browser.get((tmp_path / "page.html").as_uri())

    def found(selector):
        return browser.find_elements(By.CSS_SELECTOR, selector)

    def column(number):
        return [cell.text for cell in found(f"#parts td:nth-child({number})")]

    def click(selector, text):
        next(each for each in found(selector) if text in each.text).click()

    assert [each.text.split()[-1] for each in found("h2")] == [
        "fit?",
        "save?",
        "big?",
        "result?",
        "function?",
    ]
    assert markup in found("body")[0].text and not found("img")
    assert any("stock flags" in table.text for table in found("table"))
    total = stored["programs"][0]["footprint"]["policy"]["flash"]
    for view in ("symbol", "kind and section", "folder and library"):
        Select(found("#view")[0]).select_by_visible_text(view)
        sizes = [int(text.replace(",", "")) for text in column(2)]
        assert sum(sizes) == total and sizes == sorted(sizes, reverse=True)
    click("#parts th", "Bytes")
    assert [int(text.replace(",", "")) for text in column(2)] == sorted(sizes)
    click("#treemap div", "console.c")
    assert "put_number" in column(1) and "console.c" in found("#path")[0].text
    click("#parts td button", "put_number")
    assert "from console.c" in found("#function")[0].text
    stepped = min(read_tuning(shrunk / "small/tuning.txt").steps).name
    Select(found("#view")[0]).select_by_visible_text("symbol")
    click("#parts td button", stepped)
    assert "takes the steps" in found("#function")[0].text
    assert not browser.get_log("browser")
