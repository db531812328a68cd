from unittest import mock

from compiler_opt.build.workload import Workload
from compiler_opt.report.measure import Measurer, measure_policy
from tests.support import constant_policy, local_collector


def test_policies_share_one_compile_of_the_baseline(corpus, tmp_path):
    selection, compiler = Workload([corpus]).open()
    always, never = (constant_policy(inlines) for inlines in (True, False))
    with local_collector(compiler, 2) as collector:
        measurer = Measurer(selection, collector, tmp_path)
        measurer.measure(always)
        with mock.patch.object(collector, "run", wraps=collector.run) as spy:
            second = measurer.measure(never)
        assert second == measure_policy(selection, collector, never)
    (jobs,) = spy.call_args.args
    assert [job.policy for job in jobs] == [never] * len(selection.modules)
