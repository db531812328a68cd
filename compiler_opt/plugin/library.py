"""Builds the pass plugin for a clang, and pairs it with a policy."""

import concurrent.futures
import dataclasses
import platform
import re
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path

from compiler_opt.base.claims import taking_turns
from compiler_opt.base.console import note
from compiler_opt.base.errors import UserError
from compiler_opt.base.files import (
    cache_dir,
    digest,
    staged_directory,
    write_atomically,
)
from compiler_opt.plugin.listing import Shard, parse_listing
from compiler_opt.plugin.log import parse_log
from compiler_opt.plugin.model_file import Reuse, StepsTask, encode_model
from compiler_opt.recipe.recipe import Recipe
from compiler_opt.recipe.trace import Trace
from compiler_opt.toolchain.clang import Clang
from compiler_opt.toolchain.probe import PROBE_SOURCE
from compiler_opt.toolchain.process import ToolError, run

_SOURCE_DIR = Path(__file__).parent / "source"
STAGED_LIBRARY, OPTIMIZED_FILE = "job.so", "job.optimized"
_LOADER, _FEATURES = "loader.so", "features.txt"
_LOADER_SOURCE, _UNSAFE_DIR = _SOURCE_DIR / "Loader.cpp", _SOURCE_DIR / "Unsafe"
# No -march, and no fused multiply-add: every host must get the same sums.
_FLAGS = """-std=c++17 -O1 -ffp-contract=off -DNDEBUG -fno-exceptions -fno-rtti
    -fvisibility-inlines-hidden -fPIC -Wfatal-errors""".split()
_UNSAFE_FLAGS = ("-fno-access-control", "-fno-strict-aliasing")
_BUILD_SECONDS = 600


class PluginUnavailable(UserError):
    """The plugin cannot be built for this clang, or does not load into it."""


@dataclasses.dataclass(frozen=True)
class Plugin:
    """A built plugin. A policy needs a copy of the loader, the advisor and a model."""

    folder: Path
    advisor_file: str
    llvm_major: int

    @property
    def features(self) -> tuple[str, ...]:
        return tuple((self.folder / _FEATURES).read_text().split())

    @property
    def libraries(self) -> tuple[Path, ...]:
        """All that `stage` needs from `folder`."""
        return self.folder / self.advisor_file, self.folder / _LOADER

    def check_features(self, recipe: Recipe) -> None:
        for in_link in (False, True):
            if inliner := recipe.policy and recipe.policy.inliner(in_link):
                inliner.normalizer.columns_in(self.features)

    def install(self, recipe: Recipe, folder: Path | None = None) -> Path:
        """Writes a self-contained plugin, and returns the library to load.

        The name changes with the policy and the plugin, so that builds notice.
        """
        self.check_features(recipe)
        model = encode_model(recipe)
        version = digest(model, self.advisor_file)[:16]
        folder = (folder or self.folder).absolute()
        stem = folder / f"policy-{version}-llvm{self.llvm_major}"
        advisor, loader = map(Path.read_bytes, self.libraries)
        files = {
            folder / self.advisor_file: advisor,
            stem.with_suffix(".model"): model,
            stem.with_suffix(".so"): loader,
        }
        for path, content in files.items():
            if not path.is_file() or path.read_bytes() != content:
                write_atomically(path, content)
        return stem.with_suffix(".so")

    def stage(
        self,
        scratch: Path,
        recipe: Recipe,
        seed: int | None,
        logs: bool,
        task: StepsTask | None = None,
        optimized: Path | bool = False,
    ) -> Path:
        """Sets up one compile in an empty folder, and returns the library to load.

        `optimized` is a module for a full-LTO link to take, or True to save one.
        """
        reuse: Reuse = "save" if optimized else None
        if isinstance(optimized, Path):
            reuse = "load"
            (scratch / OPTIMIZED_FILE).symlink_to(optimized)
        (scratch / self.advisor_file).symlink_to(self.folder / self.advisor_file)
        (scratch / STAGED_LIBRARY).symlink_to(self.folder / _LOADER)
        (scratch / "job.model").write_bytes(
            encode_model(recipe, seed=seed, logs=logs, task=task, reuse=reuse)
        )
        return scratch / STAGED_LIBRARY


def read_trace(library: Path) -> Trace:
    """What a staged plugin logged."""
    log = library.with_suffix(".log")
    return parse_log(log.read_bytes() if log.exists() else b"")


def read_listing(library: Path) -> list[Shard]:
    listing = library.with_suffix(".listing")
    return parse_listing(listing.read_bytes() if listing.exists() else b"")


def discard_outputs(library: Path) -> None:
    """Of a staged plugin. A module that it was given to load is a link, and stays."""
    for suffix in (".log", ".listing", ".optimized"):
        if not (path := library.with_suffix(suffix)).is_symlink():
            path.unlink(missing_ok=True)


def compile_flags(library: Path) -> list[str]:
    return [f"-fpass-plugin={library}"]


def lld_flags(library: Path, is_wasm: bool = False) -> list[str]:
    return (
        ["-mllvm", f"-load={library}"] if is_wasm else [f"--load-pass-plugin={library}"]
    )


def link_flags(library: Path, is_wasm: bool = False) -> list[str]:
    """For clang's driver, when it links."""
    if "," in str(library):
        raise UserError(
            f"-Wl cannot pass the comma in {library}. Choose another --output_dir."
        )
    loading = ",".join(["-Wl", *lld_flags(library, is_wasm)])
    # ThinLTO's cache key leaves out plugins but covers LLVM's options. This one does
    # nothing without an embedded model, and keeps another policy's objects out.
    cache_key = f"-Wl,-mllvm,-ml-inliner-model-selector={library.stem}"
    return ["-fuse-ld=lld", loading, cache_key]


def plugin_for(clang: Clang) -> Plugin:
    """The plugin for `clang`, which is built and tried on first use."""
    sources = [path.read_bytes() for path in sorted(_SOURCE_DIR.rglob("*.*"))]
    host = str(clang.prefix), platform.machine()
    key = digest(clang.identity, *host, *_FLAGS, *sources)[:16]
    plugin = Plugin(cache_dir("plugins") / key, f"advisor-{key}.so", clang.major)
    if not plugin.folder.exists():
        # A parallel build asks many times at once. One builds it, and the rest wait.
        with taking_turns(plugin.folder.with_suffix(".lock")):
            if not plugin.folder.exists():
                _create(clang, plugin)
    return plugin


def _create(clang: Clang, plugin: Plugin) -> None:
    headers = clang.prefix / "include"
    if not (headers / "llvm/Analysis/MLInlineAdvisor.h").exists():
        raise PluginUnavailable(
            f"The plugin needs LLVM's headers, and {headers} lacks them. Install them "
            f"(on Debian or Ubuntu: apt-get install llvm-{clang.major}-dev)."
        )
    note(f"Building the plugin, once for {clang.path}...")
    with staged_directory(plugin.folder) as staged:
        trial = dataclasses.replace(plugin, folder=staged)
        try:
            _build(clang, headers, trial)
            features = _try_out(clang, trial)
        except ToolError as error:
            # Unsafe/Releases.h has a message of its own.
            refusal = re.search(r'#error "(.+)"', str(error))
            details = refusal[1] if refusal else "\n".join(str(error).splitlines()[:8])
            raise PluginUnavailable(
                f"The plugin does not work with {clang}:\n{details}"
            ) from None
        (staged / _FEATURES).write_text("\n".join(features) + "\n")


def _build(clang: Clang, headers: Path, plugin: Plugin) -> None:
    """Most of the time goes into LLVM's headers, so many files are compiled as one."""
    unsafe = sorted(_UNSAFE_DIR.glob("*.cpp"))
    sharing = sorted((_SOURCE_DIR / "Share").glob("*.cpp"))
    others = sorted({*_SOURCE_DIR.rglob("*.cpp")} - {*unsafe, *sharing, _LOADER_SOURCE})

    def build_with(compiler: Sequence[str]) -> None:
        def call(*arguments: object) -> None:
            argv = [*compiler, *_FLAGS, f"-I{headers}", f"-I{_SOURCE_DIR}", *arguments]
            run(list(map(str, argv)), _BUILD_SECONDS, cwd=Path(scratch))

        def compile_as_one(name: str, sources: Sequence[Path], *flags: str) -> None:
            lines = (f'#include "{s.relative_to(_SOURCE_DIR)}"\n' for s in sources)
            Path(scratch, f"{name}.cpp").write_text("".join(lines))
            call(*flags, "-c", f"{name}.cpp")

        with (
            tempfile.TemporaryDirectory() as scratch,
            concurrent.futures.ThreadPoolExecutor(1) as background,
        ):
            longest = background.submit(compile_as_one, "others", others)
            naming = f'-DADVISOR_FILE="{plugin.advisor_file}"'
            call(naming, _LOADER_SOURCE, "-shared", "-s", "-o", plugin.folder / _LOADER)
            compile_as_one("unsafe", unsafe, *_UNSAFE_FLAGS)
            # This is where a user's link spends its extra time.
            compile_as_one("sharing", sharing, "-O2")
            longest.result()
            advisor = plugin.folder / plugin.advisor_file
            call("others.o", "unsafe.o", "sharing.o", "-shared", "-s", "-o", advisor)

    try:
        build_with([clang.path, "--driver-mode=g++"])
    except ToolError:
        # A cross compiler cannot build for the machine that it runs on.
        if not shutil.which("c++"):
            raise
        build_with(["c++"])


def _try_out(clang: Clang, plugin: Plugin) -> tuple[str, ...]:
    """Returns the names of the features that the plugin sees."""
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        (scratch / "probe.c").write_text(PROBE_SOURCE)
        library = plugin.stage(scratch, Recipe(), None, logs=True)
        argv = [clang.path, "-Oz", "-c", "probe.c", *compile_flags(library)]
        run(argv, timeout=60, cwd=scratch)
        trace = read_trace(library)
    if not trace:
        raise ToolError("it loads, but is never asked about a call")
    return trace.names
