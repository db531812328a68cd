import ast
import re
import sys

import pytest

from tests.support import ROOT, run

# Packages that share a layer do not import each other.
LAYERS = """base toolchain stored binary corpus recipe plugin build problems
    search,rl,report tools""".split()
LAYER_OF = {name: i for i, layer in enumerate(LAYERS) for name in layer.split(",")}
# The names that MLGO's gin files import.
TENSORFLOW_SHIMS = ("constant_value_network.py", "gin_external_configurables.py")


def imported_modules(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_a_package_imports_only_those_above_it():
    package_dir = ROOT / "compiler_opt"
    packages = {path.parent.name for path in package_dir.glob("*/__init__.py")}
    assert packages == LAYER_OF.keys()
    for path in package_dir.glob("*/**/*.py"):
        own = path.relative_to(package_dir).parts[0]
        for name in imported_modules(path):
            top, _, rest = name.partition(".")
            if top == "compiler_opt" and (other := rest.partition(".")[0]) in LAYER_OF:
                is_allowed = other == own or LAYER_OF[other] < LAYER_OF[own]
                assert is_allowed, f"{path} imports {name}"
            if top in ("tensorflow", "tf_agents"):
                is_allowed = path.parent.name == "tf" or path.name in TENSORFLOW_SHIMS
                assert is_allowed, f"{path} imports {name}"


@pytest.mark.parametrize(
    "modules, heavy",
    [
        ("rl.train_locally tools.generate_default_trace", "tensorflow"),
        ("tools.evaluate tools.report tools.flags tools.tune", "tensorflow"),
        ("tools.main tools.launch corpus.capture.recorder", "numpy"),
    ],
)
def test_entry_points_stay_light(modules, heavy):
    imports = ", ".join(f"compiler_opt.{name}" for name in modules.split())
    code = f"import sys, {imports}; print({heavy!r} in sys.modules)"
    assert run(sys.executable, "-c", code).stdout == "False\n"


def test_links_in_the_docs_lead_somewhere():
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]:
        for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), f"{page}: {target}"
