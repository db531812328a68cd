import pytest

from compiler_opt.recipe.catalogue import catalogue
from compiler_opt.toolchain.link_line import for_relink, link_output

OPTIONS = [option for flag in catalogue().flags.values() for option in flag.options]


@pytest.mark.parametrize("option", [*OPTIONS, "-time-trace", "-verbose"])
def test_an_option_for_llvm_is_not_taken_for_the_linkers(option):
    arguments = ["-o", "app", "a.o", "-mllvm", option]
    assert link_output(arguments) == "app"
    assert for_relink("ld.lld", arguments) == arguments[2:]
