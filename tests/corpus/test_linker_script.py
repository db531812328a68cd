from pathlib import Path

from hypothesis import given
from hypothesis import strategies as st

from compiler_opt.corpus.linker_script import rerooted_script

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
