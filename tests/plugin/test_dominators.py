import pytest

from compiler_opt.recipe.folder import save_recipe
from compiler_opt.recipe.recipe import Recipe
from compiler_opt.recipe.tuning import Calls
from tests.support import VERSIONS, constant_policy, policy_flags, run

# Inlining splits a landing pad that is in a loop.
LOOPING_PAD = """
target datalayout = "e-m:e-p270:32:32-p271:32:32-p272:64:64-i64:64-i128:128-f80:128-n8:16:32:64-S128"
target triple = "x86_64-pc-linux-gnu"
declare void @work()

define protected void @callee() minsize personality ptr null {
  invoke void @work() to label %done unwind label %pad
done:
  ret void
pad:
  %caught = landingpad { ptr, i32 } cleanup
  resume { ptr, i32 } zeroinitializer
}

define protected void @caller() minsize personality ptr null {
  br label %body
retry:
  invoke void @callee() to label %body unwind label %pad
body:
  call void @callee()
  invoke void @callee() to label %never unwind label %pad
never:
  unreachable
pad:
  %caught = landingpad { ptr, i32 } cleanup
  br label %retry
}
"""  # noqa: E501


@pytest.mark.parametrize("version", VERSIONS)
@pytest.mark.parametrize("start", ["network", "rule"])
def test_a_split_landing_pad_does_not_crash_the_link(tmp_path, version, start):
    recipe = Recipe(constant_policy(True))
    if start == "rule":
        recipe = recipe.changed(over_heuristic=True, rules={Calls("callee"): True})
    save_recipe(recipe, tmp_path / "policy")
    flags = policy_flags(tmp_path / "policy", version, "--link")
    run(f"llvm-as-{version}", "-o", "pad.bc", cwd=tmp_path, input=LOOPING_PAD)
    link = [f"clang-{version}", "-flto", "-fuse-ld=lld", "-shared", "-nostdlib"]
    run(*link, "pad.bc", *flags, "-o", "pad.so", cwd=tmp_path)
    dump = [f"llvm-objdump-{version}", "--disassemble-symbols=caller", "pad.so"]
    code = run(*dump, cwd=tmp_path).stdout
    assert "<work@plt>" in code and "<callee>" not in code
