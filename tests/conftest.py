import os
import shutil
import signal
import sys

import hypothesis
import pytest

from compiler_opt.build.workload import Workload
from compiler_opt.plugin.library import plugin_for
from compiler_opt.recipe.storage import save_policy
from compiler_opt.toolchain.clang import identify
from tests import support

# A background job starts with Ctrl-C ignored, and the commands that we test would
# inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

hypothesis.settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=60, database=None
)
hypothesis.settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """One cache for all workers. With $TEST_CACHE, the plugins outlast a run."""
    base = tmp_path_factory.getbasetemp()
    shared = base.parent if "PYTEST_XDIST_WORKER" in os.environ else base
    os.environ["XDG_CACHE_HOME"] = os.environ.get("TEST_CACHE", str(shared / "cache"))
    os.environ["PATH"] = f"{os.path.dirname(sys.executable)}:{os.environ['PATH']}"


@pytest.fixture(scope="session", autouse=True)
def plugins(request, private_cache):
    """In a whole run, each worker builds another plugin, so that neither waits."""
    if len(request.session.items) > 500:
        worker = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0")[2:])
        plugin_for(identify(f"clang-{support.VERSIONS[worker % 2]}"))


@pytest.fixture(scope="session")
def corpora(tmp_path_factory):
    """The test project's corpus for a clang version, as mlgo-utils extracts it."""
    made = {}

    def corpus(version):
        if version not in made:
            folder = tmp_path_factory.mktemp(f"mlgo{version}")
            flags = [*support.SIZE_FLAGS, "-Xclang", "-fembed-bitcode=all", "-MD"]
            support.make_project(folder / "build", version, flags)
            support.run(
                "extract_ir",
                f"--input={folder}/build",
                "--input_type=directory",
                f"--llvm_objcopy_path=llvm-objcopy-{version}",
                f"--output_dir={folder}/corpus",
            )
            made[version] = folder / "corpus"
        return made[version]

    return corpus


@pytest.fixture(scope="session")
def corpus(corpora):
    return corpora(22)


@pytest.fixture(scope="session")
def opened(corpus):
    """The corpus's modules, and a compiler for them that has the plugin."""
    selection, compiler = Workload([corpus], route="plugin").open()
    return selection.modules, compiler


@pytest.fixture(scope="session")
def always(tmp_path_factory):
    """A policy that inlines everything, and so changes any code with calls."""
    folder = tmp_path_factory.mktemp("always")
    save_policy(support.constant_policy(inlines=True), folder)
    return folder


@pytest.fixture(scope="session")
def expected_output(tmp_path_factory):
    program = support.make_project(tmp_path_factory.mktemp("plain") / "build", flags=[])
    return support.run(program).stdout


@pytest.fixture
def browser(tmp_path):
    from selenium import webdriver

    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    flags = """headless disable-gpu disable-quic no-first-run disable-sync
        disable-background-networking disable-component-update""".split()
    for flag in [
        *flags,
        f"user-data-dir={tmp_path}/profile",
        *["no-sandbox"] * (not os.geteuid()),
    ]:
        options.add_argument(f"--{flag}")
    service = webdriver.ChromeService(shutil.which("chromedriver"))
    with webdriver.Chrome(options, service) as started:
        yield started
