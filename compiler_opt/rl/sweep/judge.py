"""Sizes a trial's finished policy, with the compiler and flags that it trained with."""

import contextlib
import functools
import tempfile
import threading
from collections.abc import Iterator, Mapping
from pathlib import Path

from compiler_opt.base.console import warn
from compiler_opt.base.files import digest
from compiler_opt.build.collector import Collector
from compiler_opt.build.workload import Workload
from compiler_opt.recipe.policy import Policy
from compiler_opt.report.measure import Measurer
from compiler_opt.report.measurement import Measurement
from compiler_opt.rl.sweep.grid import Setting


def subject_of(workload: Workload) -> str:
    """A digest of all that a size depends on, but the policy."""
    selection, compiler = workload.open()
    modules = (module.name + module.digest for module in selection.modules)
    return digest(compiler.capabilities.clang.identity, *modules)


class Judge:
    """The settings of one workload share a judge, and so its -Oz objects."""

    def __init__(self, workload: Workload, collector: Collector, scratch: Path) -> None:
        self.workload, self.subject = workload, subject_of(workload)
        self._measurer = Measurer(workload.open()[0], collector, scratch)
        self._one_at_a_time, self._warn_once = threading.Lock(), functools.cache(warn)

    def measure(self, policy: Policy) -> Measurement:
        with self._one_at_a_time:
            measurement = self._measurer.measure(policy)
            for caveat in measurement.caveats:
                self._warn_once(caveat)
            return measurement


@contextlib.contextmanager
def judges_for(workloads: Mapping[Setting, Workload]) -> Iterator[dict[Setting, Judge]]:
    judges: dict[Setting, Judge] = {}
    with contextlib.ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        for setting, workload in workloads.items():
            judge = next((j for j in judges.values() if j.workload == workload), None)
            if not judge:
                collector = stack.enter_context(workload.collector(workload.open()[1]))
                judge = Judge(workload, collector, scratch)
            judges[setting] = judge
        yield judges
