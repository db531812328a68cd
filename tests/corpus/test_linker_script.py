from pathlib import Path

from hypothesis import given
from hypothesis import strategies as st

from compiler_opt.corpus.linker_script import (
    keep_patterns,
    rerooted_script,
    wholly_kept_sections,
)

ROOT, INPUTS = Path("/r"), {"/b/a.o", "/b/lib x.a"}
# Each piece of a script, and what it becomes.
PIECES = {
    "INCLUDE /b/x.ld": "INCLUDE /r/b/x.ld",
    'SEARCH_DIR("/b/my libs")': 'SEARCH_DIR("/r/b/my libs")',
    "GROUP ( a.o, AS_NEEDED(/b/a.o) -lc )": "GROUP ( a.o, AS_NEEDED(/r/b/a.o) -lc )",
    ".x : { KEEP(/b/*.o(.x)) }": ".x : { KEEP(/r/b/*.o(.x)) }",
    '.y : { "/b/lib x.a:m.o"(.y) }': '.y : { "/r/b/lib x.a:m.o"(.y) }',
    "/DISCARD/ : { *(.note*) }": "/DISCARD/ : { *(.note*) }",
    "size = (end - start) / 4 /2;": "size = (end - start) / 4 /2;",
    "/* INCLUDE /b/x.ld ( */": "/* INCLUDE /b/x.ld ( */",
}


@given(st.lists(st.sampled_from(sorted(PIECES))), st.sampled_from([" ", "\r\n", "\t"]))
def test_only_paths_are_moved(pieces, space):
    moved = rerooted_script(space.join(pieces), INPUTS, ROOT, None)
    assert moved == space.join(PIECES[piece] for piece in pieces)


@given(st.text('INPUT()/*"; a'))
def test_any_text_comes_back_with_only_the_root_added(text):
    moved = rerooted_script(text, INPUTS, ROOT, None)
    assert moved.count("(") == text.count("(") and ("/r" in moved or moved == text)


def test_the_linker_itself_moves_the_inputs_of_a_script_in_its_sysroot():
    script = "INPUT(/a.o) INCLUDE /b/x.ld"
    assert (
        rerooted_script(script, INPUTS, ROOT, "/b") == "INPUT(/a.o) INCLUDE /r/b/x.ld"
    )


# Each output section, what its KEEP takes, and whether it holds nothing else.
SECTIONS = {
    ".a : { KEEP(*(.x .y*)) } > FLASH": ([("*", (".x", ".y*"))], ".a"),
    ".b 0x100: { s = .; KEEP (*(SORT_BY_NAME(.h.*))) }": ([("*", (".h.*",))], ".b"),
    ".c : { KEEP(*(EXCLUDE_FILE(*e.o) .v)) *(.text*) }": ([("*", (".v",))], None),
    ".d : { . = ALIGN(4); KEEP(boot.o) }": ([("boot.o", ("*",))], None),
    ".e : { /* KEEP(*(.z)) */ *(.z) }": ([], None),
}


@given(st.lists(st.sampled_from(sorted(SECTIONS)), unique=True))
def test_what_keep_takes_is_found(chosen):
    script = "SECTIONS {\n" + "\r\n".join(chosen) + "}"
    assert list(keep_patterns(script)) == [p for s in chosen for p in SECTIONS[s][0]]
    names = wholly_kept_sections(script) & {".a", ".b", ".c", ".d", ".e"}
    assert names == {SECTIONS[each][1] for each in chosen} - {None}


@given(st.lists(st.sampled_from(["KEEP", "EXCLUDE_FILE", "SORT", *"(){}*:", ".a"])))
def test_a_broken_script_gives_only_its_own_words(words):
    script = " ".join(words)
    assert all(pattern.file in words for pattern in keep_patterns(script))
    assert wholly_kept_sections(script) <= {*words, ""}
