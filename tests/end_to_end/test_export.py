"""Route 3: a model for an LLVM build."""

import pytest

from compiler_opt.recipe.storage import save_policy
from tests.support import (
    DROP_UNUSED,
    SIZE_FLAGS,
    cli,
    constant_policy,
    make_project,
    policy_flags,
    run,
    shipped_inliner,
)
from tools.benchmarks.embedded_model import build_embedded_plugin


@pytest.mark.slow
def test_an_embedded_model_gives_the_plugins_program(tmp_path, expected_output):
    done = cli("export", "--policy_path=builtin", cwd=tmp_path)
    assert "This is the policy's inlining." in done.stderr
    assert "-DLLVM_RAEVICT_MODEL_PATH=none" in done.stdout
    library = build_embedded_plugin(done.stdout, tmp_path)
    embedded = make_project(
        tmp_path / "embedded",
        22,
        [*SIZE_FLAGS, f"-fpass-plugin={library}"],
        DROP_UNUSED,
    )
    plugin = make_project(
        tmp_path / "plugin",
        22,
        [*SIZE_FLAGS, *policy_flags(shipped_inliner())],
        DROP_UNUSED,
    )
    plain = make_project(tmp_path / "plain", link=DROP_UNUSED)
    assert embedded.read_bytes() == plugin.read_bytes() != plain.read_bytes()
    assert run(embedded).stdout == expected_output


def test_an_unknown_feature_or_a_used_folder_is_refused(tmp_path):
    save_policy(constant_policy(True, feature="from_the_future"), tmp_path / "policy")
    done = cli("export", "--policy_path=policy", cwd=tmp_path, status=1)
    assert "lacks: from_the_future" in done.stderr
    done = cli("export", "--policy_path=builtin", f"--output_dir={tmp_path}", status=1)
    assert "holds other files" in done.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["policy"]
