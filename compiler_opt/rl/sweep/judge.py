"""Sizes a trial's finished policy, with the compiler and flags that it trained with."""

import contextlib
import functools
import threading
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from compiler_opt.base.console import warn
from compiler_opt.base.errors import UserError
from compiler_opt.base.files import digest
from compiler_opt.build.baseline import build_baseline
from compiler_opt.build.builder import Builder
from compiler_opt.build.built import Built, Failed
from compiler_opt.build.collector import Collector
from compiler_opt.build.comparison import Comparison
from compiler_opt.build.plan import Plan
from compiler_opt.build.workload import Workload
from compiler_opt.recipe.recipe import Recipe
from compiler_opt.rl.sweep.grid import Setting


class Subject(NamedTuple):
    """Digests of all that a size depends on, but the policy."""

    modules: str
    links: str


def subject_of(workload: Workload) -> Subject:
    selection, compiler = workload.open()
    clang = compiler.capabilities.clang
    modules = (module.name + module.digest for module in selection.modules)
    return Subject(
        digest(clang.identity, *modules), Plan(selection, clang.major).links_digest
    )


class Judge:
    """The settings of one workload share a judge, and so its baseline."""

    def __init__(self, workload: Workload, collector: Collector) -> None:
        self.workload, self.subject = workload, subject_of(workload)
        self._builder = Builder(workload.open()[0], collector)
        self._one_at_a_time = threading.Lock()

    @functools.cached_property
    def _baseline(self) -> Built:
        baseline = build_baseline(self._builder)
        for caveat in baseline.caveats:
            warn(caveat)
        return baseline.built

    def measure(self, recipe: Recipe) -> tuple[Comparison, bool]:
        """The sizes, and whether they are estimates."""
        with self._one_at_a_time:
            self._builder.check_recipe(recipe)
            built = self._builder.build(recipe, self._baseline, cached=True)
        if isinstance(built, Failed):
            raise UserError(f"Under its policy, {built}")
        return Comparison.of(self._baseline.size, built.size), built.is_estimate


@contextlib.contextmanager
def judges_for(workloads: Mapping[Setting, Workload]) -> Iterator[dict[Setting, Judge]]:
    judges: dict[Setting, Judge] = {}
    with contextlib.ExitStack() as stack:
        for setting, workload in workloads.items():
            judge = next((j for j in judges.values() if j.workload == workload), None)
            if not judge:
                collector = stack.enter_context(workload.collector(workload.open()[1]))
                judge = Judge(workload, collector)
            judges[setting] = judge
        yield judges
