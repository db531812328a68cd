"""Compiles a corpus with and without a policy, and relinks its programs."""

import collections
import concurrent.futures
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from compiler_opt.base.command import available_cores
from compiler_opt.base.console import note
from compiler_opt.base.errors import UserError, some_of
from compiler_opt.build.collector import Collector
from compiler_opt.build.jobs import Job
from compiler_opt.corpus.corpus import Corpus, Module
from compiler_opt.corpus.link_line import under
from compiler_opt.corpus.links import Program
from compiler_opt.corpus.selection import Selection
from compiler_opt.llvm.process import ToolError
from compiler_opt.llvm.sizes import ObjectSize
from compiler_opt.llvm.toolchain import Clang
from compiler_opt.recipe.policy import Policy
from compiler_opt.recipe.storage import policy_hash
from compiler_opt.recipe.trace import applied_rules
from compiler_opt.recipe.tuning import TUNING_FILE, Calls, Tuning, format_tuning
from compiler_opt.report.demangle import demangled
from compiler_opt.report.measurement import Measurement, ProgramSizes, TuningUse
from compiler_opt.report.variant import Variant
from compiler_opt.rl.evaluator import Comparison

_MODULES_AT_ONCE = 256  # Bounds the objects held in memory.


def measure_policy(
    selection: Selection,
    collector: Collector,
    policy: Policy,
    output_dir: Path | None = None,
) -> Measurement:
    """`output_dir` gets the relinked programs, under baseline/ and policy/."""
    with tempfile.TemporaryDirectory(prefix="compiler_opt.") as scratch:
        return Measurer(selection, collector, Path(scratch)).measure(policy, output_dir)


class Measurer:
    """Measures any number of policies against one baseline, kept in `scratch`."""

    def __init__(
        self, selection: Selection, collector: Collector, scratch: Path
    ) -> None:
        self._corpora, self._collector = selection.corpora, collector
        self._scratch = scratch
        self._baselines = {
            prefix: Variant(
                corpus, collector.compiler, None, Path(tempfile.mkdtemp(dir=scratch))
            )
            for prefix, corpus in self._corpora.items()
        }

    def measure(self, policy: Policy, output_dir: Path | None = None) -> Measurement:
        compiler = self._collector.compiler
        compiler.check_policy(policy)
        tally = _Tally(self._collector, output_dir)
        for prefix, corpus in self._corpora.items():
            with tempfile.TemporaryDirectory(dir=self._scratch) as scratch:
                guided = Variant(corpus, compiler, policy, Path(scratch))
                tally.add(prefix, corpus, [self._baselines[prefix], guided])
        return _measurement(tally, compiler.capabilities.clang, policy)


def _measurement(tally: "_Tally", clang: Clang, policy: Policy) -> Measurement:
    before, after = tally.function_bytes
    changed = _by_saving(
        {
            name: Comparison(before[name], after[name])
            for name in before | after
            if before[name] != after[name]
        }
    )
    names = demangled(list(changed), clang)
    return Measurement(
        compiler=clang.identity,
        policy=policy_hash(policy),
        programs=tally.programs,
        modules=_by_saving(tally.modules),
        functions=dict(zip(names, changed.values(), strict=True)),
        caveats=sorted(tally.caveats),
        tuning=TuningUse(len(policy.tuning.rules), len(tally.applied_rules))
        if policy.tuning
        else None,
    )


def _broken_link(name: str, error: ToolError, lost: Sequence[str]) -> UserError:
    message = f"{name} links without the policy, but not with it:\n{error}"
    if lost:
        keeps = Tuning({Calls(function): False for function in lost})
        message += (
            "\nThe policy inlines away a template instance that other files call and "
            "cannot instantiate. Instantiate it explicitly, or use `compiler-opt tune`,"
            f" or put this {TUNING_FILE} beside the policy:\n\n{format_tuning(keeps)}"
        )
    return UserError(message)


def _by_saving(sizes: Mapping[str, Comparison]) -> dict[str, Comparison]:
    return dict(sorted(sizes.items(), key=lambda item: (-item[1].saved_bytes, item[0])))


def _function_bytes(files: Sequence[ObjectSize]) -> collections.Counter[str]:
    """The functions of one program, given as its objects or as itself."""
    found: collections.Counter[str] = collections.Counter()
    for file in files:
        # Of a function's several names, the last in order stands for it.
        by_place = {f.place: (name, f) for name, f in sorted(file.functions.items())}
        for name, function in by_place.values():
            if function.shared_key is None or name not in found:
                found[name] += function.bytes
    return found


class _Tally:
    """Gathers the figures. `variants` is always the baseline, then the policy."""

    def __init__(self, collector: Collector, output_dir: Path | None) -> None:
        self._collector, self._output_dir = collector, output_dir
        self.programs: list[ProgramSizes] = []
        self.modules: dict[str, Comparison] = {}
        self.function_bytes = [collections.Counter[str]() for _ in range(2)]
        self.caveats: set[str] = set()
        self.applied_rules: set[int] = set()

    def add(self, prefix: str, corpus: Corpus, variants: Sequence[Variant]) -> None:
        self._compile(corpus.modules, variants)
        compiled = variants[0].sizes
        for name in compiled:
            self.modules[prefix + name] = Comparison(
                *(v.sizes[name].text for v in variants)
            )
        programs, counted = (
            corpus.all_programs,
            {p.name for p in corpus.counted_programs},
        )
        # Links run here, however large the cluster that compiles.
        links_at_once = min(self._collector.pool.num_workers, available_cores())
        with concurrent.futures.ThreadPoolExecutor(max(links_at_once, 1)) as pool:
            links = [
                pool.submit(self._relink, prefix + p.name, p, variants)
                for p in programs
            ]
        for program, link in zip(programs, links, strict=True):
            modules, linked = (
                [m for m in program.modules if m in compiled],
                link.result(),
            )
            sizes = ProgramSizes(
                prefix + program.name,
                objects=Comparison(*(each.object_sum(modules) for each in variants)),
                estimate=Comparison(*(each.estimate(modules) for each in variants)),
                linked=Comparison(*(size.text for size in linked)) if linked else None,
                counted=program.name in counted,
            )
            self.programs.append(sizes)
            for way, variant in enumerate(variants if sizes.counted else ()):
                files = [linked[way]] if linked else [variant.sizes[m] for m in modules]
                self.function_bytes[way].update(_function_bytes(files))

    def _compile(self, modules: Sequence[Module], variants: Sequence[Variant]) -> None:
        baseline, guided = variants
        for start in range(0, len(modules), _MODULES_AT_ONCE):
            batch = modules[start : start + _MODULES_AT_ONCE]
            note(f"Compiling modules {start + 1} to {start + len(batch)}...")
            wanted = [(m, v) for m in batch for v in variants if m.name not in v.sizes]
            jobs = [
                Job(
                    m,
                    v.policy,
                    record=bool(v.policy and v.policy.tuning),
                    keep_object=True,
                )
                for m, v in wanted
            ]
            episodes = self._collector.run(jobs)
            for (module, variant), episode in zip(wanted, episodes, strict=True):
                if variant is baseline and episode:
                    baseline.add(episode)
                elif variant is guided and module.name in baseline.sizes:
                    if not episode:
                        raise UserError(
                            f"{module.name} compiles without the policy but not with "
                            "it. If it timed out, raise --compilation_timeout."
                        )
                    guided.add(episode)
                    self.applied_rules.update(applied_rules([episode.trace]))
        failed = [
            module.name for module in modules if module.name not in baseline.sizes
        ]
        if not baseline.sizes:
            raise self._collector.too_many_failed(failed[0], len(failed), len(failed))
        if failed:
            self.caveats.add(
                f"These fail to compile, and are left out: {some_of(failed)}."
            )

    def _relink(
        self, name: str, program: Program, variants: Sequence[Variant]
    ) -> list[ObjectSize]:
        """The program's size each way, or nothing if it cannot be linked."""
        step, folder = program.link, self._output_dir
        if not step:
            return []
        sizes = []
        try:
            for each in variants:
                sizes.append(
                    each.link(step, folder and under(folder / each.name, name))
                )
        except ToolError as error:
            if sizes and not step.lto:
                lost = variants[1].lost_since(variants[0], program.modules)
                raise _broken_link(name, error, lost) from None
            self.caveats.add(
                f"{name} is estimated, since it cannot be relinked: {error}"
            )
            return []
        if step.lto:
            self.caveats.add(
                "Under LTO, this is the effect of `compiler-opt flags --link` alone."
            )
        if sizes[0].text != step.built_bytes:
            self.caveats.add(
                f"{name} has {sizes[0].text:,} bytes without the policy, and had "
                f"{step.built_bytes:,} when it was captured. The toolchain or the "
                "flags differ, or that build used a policy."
            )
        return sizes
