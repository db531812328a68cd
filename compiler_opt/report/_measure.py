"""Compiles a corpus with and without a policy, and relinks its programs."""

import collections
import concurrent.futures
import dataclasses
import shutil
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from compiler_opt._console import note
from compiler_opt._errors import UserError, some_of
from compiler_opt._files import digest
from compiler_opt.collect._collector import Collector
from compiler_opt.collect._episode import Job
from compiler_opt.collect._evaluation import Comparison
from compiler_opt.corpus._corpus import NO_PROGRAM, Corpus, Module
from compiler_opt.corpus._link_line import under
from compiler_opt.corpus._links import LinkStep
from compiler_opt.corpus._relink import Linker
from compiler_opt.corpus._selection import Selection
from compiler_opt.deploy._plugin import lld_flags
from compiler_opt.llvm._process import ToolError
from compiler_opt.llvm._sizes import ObjectSize, measure
from compiler_opt.policy._policy import Policy
from compiler_opt.policy._storage import policy_hash
from compiler_opt.report._demangle import demangled
from compiler_opt.report._measurement import Measurement, ProgramSizes

_WAYS = ("baseline", "policy")
_MODULES_AT_ONCE = 256  # Bounds the objects held in memory.


class _Pair(NamedTuple):
    baseline: ObjectSize
    policy: ObjectSize


def measure_policy(
    selection: Selection,
    collector: Collector,
    policy: Policy,
    output_dir: Path | None = None,
) -> Measurement:
    """`output_dir` gets the relinked programs, under baseline/ and policy/."""
    capabilities = collector.compiler.capabilities
    policy.normalizer.columns_in(capabilities.features)
    tally = _Tally()
    for prefix, corpus in selection.corpora.items():
        with tempfile.TemporaryDirectory(prefix="compiler_opt.") as scratch:
            _CorpusRun(
                corpus, prefix, collector, policy, Path(scratch), output_dir
            ).add_to(tally)
    changed = _by_saving(
        {name: Comparison(*sizes) for name, sizes in tally.functions.items()}
    )
    changed = {name: size for name, size in changed.items() if size.saved_bytes}
    names = demangled(list(changed), capabilities.clang)
    return Measurement(
        compiler=capabilities.clang.identity,
        policy=policy_hash(policy),
        programs=tally.programs,
        modules=_by_saving(tally.modules),
        functions=dict(zip(names, changed.values(), strict=True)),
        caveats=list(dict.fromkeys(tally.caveats)),
    )


def _by_saving(sizes: Mapping[str, Comparison]) -> dict[str, Comparison]:
    return dict(sorted(sizes.items(), key=lambda item: (-item[1].saved_bytes, item[0])))


class _Tally:
    def __init__(self) -> None:
        self.programs: list[ProgramSizes] = []
        self.modules: dict[str, Comparison] = {}
        self.functions: dict[str, list[int]] = collections.defaultdict(lambda: [0, 0])
        self.caveats: list[str] = []

    def add_functions(self, files: Sequence[_Pair]) -> None:
        """Counts the functions of one program, given as its objects or as itself."""
        for way in range(len(_WAYS)):
            shared = set()
            for pair in files:
                # Of a function's several names, the last in order stands for it.
                by_place = {
                    f.place: (n, f) for n, f in sorted(pair[way].functions.items())
                }
                for name, function in by_place.values():
                    if name not in shared:
                        self.functions[name][way] += function.bytes
                    if function.shared_key is not None:
                        shared.add(name)


def _estimate(objects: Iterable[ObjectSize]) -> int:
    exclusive, shared = 0, dict[int, int]()
    for size in objects:
        exclusive += size.exclusive
        for key, shared_bytes in size.shared.items():
            shared.setdefault(key, shared_bytes)  # A linker keeps the first copy.
    return exclusive + sum(shared.values())


@dataclasses.dataclass
class _CorpusRun:
    corpus: Corpus
    prefix: str
    collector: Collector
    policy: Policy
    scratch: Path
    output_dir: Path | None

    def add_to(self, tally: _Tally) -> None:
        self._caveats = tally.caveats
        self._sizes = self._compile_all()
        for name, pair in self._sizes.items():
            tally.modules[self.prefix + name] = Comparison(
                *(size.text for size in pair)
            )
        members = {program.name: program.modules for program in self.corpus.programs}
        if loose := [
            m.name for m in self.corpus.modules if m.programs == (NO_PROGRAM,)
        ]:
            members[NO_PROGRAM] = tuple(loose)
        links = {p.name: p.link for p in self.corpus.programs if p.link}
        with concurrent.futures.ThreadPoolExecutor(
            self.collector.num_workers
        ) as threads:
            linked = dict(
                zip(
                    links, threads.map(self._relink, links, links.values()), strict=True
                )
            )
        for name, modules in members.items():
            pairs = [self._sizes[module] for module in modules if module in self._sizes]
            program, counted = linked.get(name), name != NO_PROGRAM or not links
            tally.programs.append(
                ProgramSizes(
                    self.prefix + name,
                    objects=Comparison(
                        *(sum(p[way].text for p in pairs) for way in (0, 1))
                    ),
                    estimate=Comparison(
                        *(_estimate(p[way] for p in pairs) for way in (0, 1))
                    ),
                    linked=program and Comparison(*(size.text for size in program)),
                    counted=counted,
                )
            )
            if counted:
                tally.add_functions([program] if program else pairs)

    def _object(self, module: str, way: str) -> Path:
        return self.scratch / f"{digest(module)}.{way}.o"

    def _compile_all(self) -> dict[str, _Pair]:
        modules, sizes = self.corpus.modules, {}
        for start in range(0, len(modules), _MODULES_AT_ONCE):
            batch = modules[start : start + _MODULES_AT_ONCE]
            note(f"Compiling modules {start + 1} to {start + len(batch)} both ways...")
            sizes.update(self._compile(batch))
        failed = [module.name for module in modules if module.name not in sizes]
        if not sizes:
            raise self.collector.all_failed(failed)
        if failed:
            self._caveats.append(
                f"These fail to compile, and are left out: {some_of(failed)}."
            )
        return sizes

    def _compile(self, modules: Sequence[Module]) -> dict[str, _Pair]:
        jobs = [
            Job(m, way, keep_object=True)
            for m in modules
            for way in (None, self.policy)
        ]
        results, sizes = self.collector.run(jobs), {}
        for module, plain, guided in zip(
            modules, results[::2], results[1::2], strict=True
        ):
            if plain and not guided:
                raise UserError(
                    f"{module.name} compiles without the policy but not with it. If it "
                    "timed out, raise --compilation_timeout."
                )
            if plain and guided:
                sizes[module.name] = _Pair(plain.size, guided.size)
                for way, episode in zip(_WAYS, (plain, guided), strict=True):
                    self._object(module.name, way).write_bytes(episode.object_file)
        return sizes

    def _relink(self, name: str, step: LinkStep) -> _Pair | None:
        name = self.prefix + name
        try:
            pair = _Pair(*(self._link(name, step, way) for way in _WAYS))
        except ToolError as error:
            self._caveats.append(
                f"{name} is estimated, since it cannot be relinked: {error}"
            )
            return None
        if step.lto:
            self._caveats.append(
                "Under LTO, this is the effect of `compiler-opt flags --link` alone."
            )
        if pair.baseline.text != step.built_bytes:
            self._caveats.append(
                f"{name} has {pair.baseline.text:,} bytes without the policy, and had "
                f"{step.built_bytes:,} when it was captured. The toolchain or the "
                "flags differ, or that build used a policy."
            )
        return pair

    def _link(self, name: str, step: LinkStep, way: str) -> ObjectSize:
        compiler, flags = self.collector.compiler, []
        objects = {module: self._object(module, way) for module in self._sizes}
        with tempfile.TemporaryDirectory(dir=self.scratch) as folder:
            if step.lto and way == "policy":
                if not compiler.plugin:
                    raise ToolError("LTO needs the plugin; see `compiler-opt doctor`")
                flags = lld_flags(
                    compiler.plugin.install(self.policy, Path(folder, "plugin"))
                )
            linker = Linker(self.corpus.root, compiler.capabilities.clang)
            program = linker.link(step, objects, Path(folder), flags)
            if self.output_dir:
                kept = under(self.output_dir / way, name)
                kept.parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(program, kept)
            return measure(program, functions=True)
