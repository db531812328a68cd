"""Flash and RAM, against the linkers' own accounts, for scripts of many shapes."""

import contextlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from compiler_opt.binary.elf import ElfFile
from compiler_opt.binary.image import items_of
from compiler_opt.binary.layout import Layout, layout_of, read_scripts
from compiler_opt.binary.linker_map import LinkerMap, is_linker_map
from compiler_opt.binary.memory_map import MemoryMap
from compiler_opt.binary.regions import parse_usage
from compiler_opt.binary.script_expressions import ScriptError, parse_expression
from tests.support import run

SOURCE = """
#define IN(name) __attribute__((section(name), used))
int data[9] = {1}, zeroes[50];
const char text[1001] = "a";
IN(".vectors") const int vectors[4] = {1};
IN(".extra") const int extra[10] = {2};
IN(".bss.kept") int kept[5];
IN(".fast") int fast(int x) { return x * x + 1; }
IN(".faster") int faster(int x) { return x; }
int start(int x) { return data[x] + zeroes[x] + text[x]; }
"""
ROM = "ROM (rx) : ORIGIN = 0x8000000, LENGTH = 64K"
RAM = "RAM (rwx) : ORIGIN = 0x20000000, LENGTH = 16K"
TOP, END = "ORIGIN(RAM) + LENGTH(RAM)", "ORIGIN(ROM) + LENGTH(ROM)"
VARIABLES = 36 + 200 + 20


def script(memory=f"{ROM} {RAM}", head="", first="", middle="", last="", **places):
    code, data = places.get("code", "> ROM"), places.get("data", "> RAM AT> ROM")
    return f"""{head} MEMORY {{ {memory} }}
        SECTIONS {{
          .vectors : {{ KEEP(*(.vectors)) }} {code}
          {first}
          .text {places.get("at", "")} : {{ *(.text* .rodata*) }} {code}
          {middle}
          .rest : {{ *(.extra .fast*) }} {code}
          .data : {{ *(.data*) }} {data}
          .bss (NOLOAD) : {{ *(.bss*) }} {places.get("bss", "> RAM")}
          {last}
          /DISCARD/ : {{ *(.ARM.exidx*) }}
        }}"""


# Each script, the RAM that it takes beyond its variables, and where it has free room.
SHAPES = {
    "plain": (script(), 0, []),
    "expressions": (
        script(
            """/* ROM : o = 1, l = 2 */ BOOT (r) : org = 0x8000000, len = boot
            ROM : o = ORIGIN(BOOT) + LENGTH(BOOT), l = (1M >> 2) - LENGTH(BOOT)
            RAM (!rx) : ORIGIN = 512M, LENGTH = DEFINED(big) ? big : 4000h""",
            head="boot = 8k;",
        ),
        0,
        [],
    ),
    "aliases": (
        script(code="> TEXT", data="> DATA AT> TEXT").replace(
            "SECTIONS", 'REGION_ALIAS("TEXT", ROM) REGION_ALIAS("DATA", RAM) SECTIONS'
        ),
        0,
        [],
    ),
    "an included file": (script("INCLUDE regions.ld"), 0, []),
    "a fixed stack": (script(last=".stack (NOLOAD) : { . += 1K; } > RAM"), 1024, []),
    "a least heap and stack": (
        script(head="h = 0x200;", last="._heap_stack (NOLOAD) : { . = . + h; } > RAM"),
        512,
        [],
    ),
    "a heap to the end": (
        script(last=f".heap (NOLOAD) : {{ . = {TOP}; }} > RAM"),
        0,
        ["in .heap"],
    ),
    "a heap to near the end": (
        script(last=f".pool (NOLOAD) : {{ . = {TOP} - 1000; }} > RAM"),
        0,
        ["in .pool"],
    ),
    "a heap sized by a symbol, then a stack": (
        script(
            last=f"""left = {TOP} - 2K - .; .heap (NOLOAD) : {{ . += left; }} > RAM
            .stack (NOLOAD) : {{ . += 2K; }} > RAM"""
        ),
        2048,
        ["in .heap"],
    ),
    "a stack pinned to the end": (
        script(last=f".stack {TOP} - 2K (NOLOAD) : {{ . += 2K; }} > RAM"),
        2048,
        ["before .stack"],
    ),
    "a checksum pinned to the end": (
        script(last=f".crc {END} - 4 : {{ LONG(1) }} > ROM"),
        0,
        ["before .crc"],
    ),
    "a filler": (
        script(last=f".fill : {{ FILL(0xffffffff) . = {END} - 1; BYTE(7) }} > ROM"),
        0,
        ["in .fill"],
    ),
    "a log to the end of flash": (
        script(last=f".log (NOLOAD) : {{ . = {END}; }} > ROM"),
        0,
        ["in .log"],
    ),
    "a fixed log in flash": (script(last=".log (NOLOAD) : { . += 2K; } > ROM"), 0, []),
    "code after a gap": (script(at="0x8000400"), 0, []),
    "code in RAM": (script(first=".fast : { *(.fast) } > RAM AT> ROM"), 6, []),
    "two of RAM": (
        script(
            f"{ROM} {RAM} CCM (rw) : ORIGIN = 0x10000000, LENGTH = 1K",
            first=".kept (NOLOAD) : { *(.bss.kept) } > CCM",
        ),
        0,
        [],
    ),
    "two of flash": (
        script(
            f"{ROM} {RAM} QSPI (r) : ORIGIN = 0x8100000, LENGTH = 1M",
            middle=".extra : { *(.extra) } > QSPI",
        ),
        0,
        [],
    ),
    "overlays": (
        script(
            first="""OVERLAY : { .fast { *(.fast) } .faster { *(.faster) } }
              > RAM AT> ROM"""
        ),
        6,
        [],
    ),
    "all in RAM": (script(RAM, code="> RAM", data="> RAM"), None, []),
    "an unused region": (
        script(f"{ROM} {RAM} SPARE : ORIGIN = 1K, LENGTH = 1K"),
        0,
        [],
    ),
}
LINKERS = ("arm-none-eabi-ld", "ld.lld-22")


@pytest.fixture(scope="module")
def compiled(tmp_path_factory):
    folder = tmp_path_factory.mktemp("memory")
    (folder / "a.c").write_text(SOURCE)
    run("clang-22", "--target=thumbv7m-none-eabi", "-Oz", "-c", "a.c", cwd=folder)
    return folder / "a.o"


def link(folder, compiled, text, linker=LINKERS[0]):
    (folder / "board.ld").write_text(text)
    (folder / "regions.ld").write_text(f"{ROM}\n{RAM}\n")
    flags = ["-T", "board.ld", "-e", "start", "--print-memory-usage", "-Map=a.map"]
    done = run(linker, *flags, compiled, cwd=folder)
    # lld lists a region again under each alias.
    usage = list({region.name: region for region in parse_usage(done.stdout)}.values())
    return ElfFile((folder / "a.out").read_bytes()), usage


# lld takes no region to store overlays in.
@pytest.mark.parametrize(
    "shape, linker",
    [(s, n) for s in SHAPES for n in LINKERS if (s, n) != ("overlays", LINKERS[1])],
)
def test_regions_agree_with_the_linker_and_length_with_objcopy(
    tmp_path, compiled, shape, linker
):
    text, more_ram, rooms = SHAPES[shape]
    elf, usage = link(tmp_path, compiled, text, linker)
    memory = MemoryMap(elf, layout_of(read_scripts(tmp_path / "board.ld"), elf))
    assert [
        (r.name, r.used + sum(r.free.values()), r.size) for r in memory.regions
    ] == [(r.name, r.used, r.size) for r in usage]
    assert [place for region in memory.regions for place in region.free] == rooms
    run("arm-none-eabi-objcopy", "-O", "binary", "a.out", "a.bin", cwd=tmp_path)
    assert memory.image_bytes == (tmp_path / "a.bin").stat().st_size
    items = items_of(memory)
    flash = sum(item.flash for item in items)
    assert 1100 < flash < 1150 + 1024 * (shape == "code after a gap")
    assert memory.ram == sum(item.ram for item in items)
    if more_ram is None:
        assert usage[0].used - 8 < memory.ram <= usage[0].used
    else:
        assert memory.ram == VARIABLES + more_ram


@pytest.mark.parametrize(
    "shape", ["plain", "a heap to the end", "a fixed log in flash", "all in RAM"]
)
def test_with_only_a_map_or_with_nothing_the_figures_are_the_same(
    tmp_path, compiled, shape
):
    elf, _ = link(tmp_path, compiled, text := SHAPES[shape][0])
    linker_map = LinkerMap((tmp_path / "a.map").read_text())
    maps = [
        MemoryMap(elf, layout)
        for layout in (layout_of([text], elf), Layout(linker_map.regions), None)
    ]
    assert items_of(maps[0]) == items_of(maps[1]) == items_of(maps[2])
    assert maps[0].regions == maps[1].regions


@pytest.mark.parametrize("linker", LINKERS)
def test_a_map_names_the_object_at_an_address(tmp_path, compiled, linker):
    elf, _ = link(tmp_path, compiled, script(), linker)
    assert is_linker_map(text := (tmp_path / "a.map").read_text())
    linker_map = LinkerMap(text.replace("\n", "\r\n"))
    assert linker_map.file_at(elf.entry) == str(compiled)
    assert not linker_map.file_at(8)


def test_data_that_is_stored_by_address_counts_although_linkers_miss_it(
    tmp_path, compiled
):
    text = script(data="> RAM").replace(".data :", ".data : AT(ADDR(.rest) + 0x40)")
    elf, usage = link(tmp_path, compiled, text)
    memory = MemoryMap(elf, layout_of([text], elf))
    assert usage[0].used < memory.regions[0].used == memory.image_bytes


class NoNames:
    def value_of(self, name, function=""):
        raise ScriptError(name)


NUMBERS = st.integers(1, 99).map(str)
SUMS = st.recursive(
    NUMBERS,
    lambda each: (
        st.tuples(each, st.sampled_from("+-*&|"), each).map(" ".join)
        | each.map("({})".format)
    ),
)


@given(SUMS)
def test_operators_bind_as_in_c(text):
    expression, end = parse_expression(text + ", LENGTH")
    assert (expression(NoNames()), end) == (eval(text) % 2**64, len(text))


WORDS = """MEMORY SECTIONS { } ( ) : ; , = += . .text ROM ORIGIN LENGTH 4K 0 / ? AT >
    ALIGN DEFINED x /* */ " << 0x""".split()


@given(st.lists(st.sampled_from(WORDS), max_size=30), st.integers(0, len(script())))
def test_a_damaged_script_gives_regions_or_a_reason(compiled, words, position):
    text = script()[:position] + " ".join(words) + script()[position:]
    elf = ElfFile(compiled.read_bytes())
    with contextlib.suppress(ScriptError):
        regions = layout_of([text], elf).regions
        assert all(0 <= region.length < 2**64 for region in regions)
    assert not LinkerMap(text).regions
