"""Deleting many jobs, the pod events of a large one, and starting on many."""

import statistics
import time

from pykueue.api.kinds import POD, WORKLOAD
from pykueue.api.objects import merged
from pykueue.core.requests import Outcome, Result, Write
from pykueue.integrations.kinds.batch import JOB
from pykueue.planning.in_memory_api import key_of
from tests import builders
from tests.benchmarks.rig import Bench
from tests.integrations.jobs import running_jobs
from tests.integrations.jobs.running_jobs import BUILDERS, SETTINGS, is_pod_list, pods_of, selects
from tests.real_size import real_template


def _bench(*objects, cpu=10**6):
    queue = builders.flavor(), builders.cluster_queue(cpu=cpu), builders.local_queue()
    return Bench(*queue, *objects, **SETTINGS)


def deletions(scale):
    """Delete 1,000 running jobs of one pod each, and count the pods that lists return."""
    count, figures = max(2, int(1000 * scale)), {}
    for kind in ("Job", "Job with a manual selector", "JobSet", "RayJob"):
        pods, lists = _read_for_deletions(BUILDERS[kind], count)
        figures |= {f"pods read for each {kind}": pods / count, f"lists in all, {kind}": lists}
    return figures


def _read_for_deletions(build, count):
    jobs = [build(f"job-{index}") for index in range(count)]
    bench = _bench(*jobs)
    # The pods have stopped but are still there, so that each list can return them.
    pods = [pod for job in jobs for pod in pods_of(bench, bench.changed(job, {}))]
    bench.seconds(*(merged(pod, {"status": {"phase": "Failed"}}) for pod in pods))
    answer, returned = bench.api.answer, []

    def answer_with_selector(request, now):
        if not is_pod_list(request):
            return answer(request, now)
        items = [pod for pod in bench.api.all(POD) if selects(request, pod)]
        returned.append(len(items))
        return Result(Outcome.DONE, {"items": items})

    bench.api.answer = answer_with_selector
    for job in jobs:
        bench.api.delete(bench.kind_of(job), key_of(job), bench.now)
    bench.settle(10**7)
    assert bench.count(lambda workload: workload.has_quota_reservation) == 0
    return sum(returned), len(returned)


def pod_event(scale):
    """End one pod of a job of 200 and of 2,000, while the job runs, is evicted or has ended."""
    return {
        f"ms in {size:,}, {state} {kind}": _pod_event(kind, state, size) * 1e3
        for kind, state in running_jobs.LARGE_JOB_STATES
        for size in (max(3, int(200 * scale)), max(4, int(2000 * scale)))
    }


def _pod_event(kind, state, size):
    bench = _bench()
    pods = running_jobs.start_large_job(bench, kind, state, size)
    times = [bench.seconds(*running_jobs.end_of_pod(bench, pod)) for pod in pods[1:51]]
    assert bench.count(lambda workload: workload.has_quota_reservation) == 1
    return statistics.median(times)


def start(scale):
    """Start on 20,000 Jobs with 7 KiB templates, half waiting and half finished. One now fits."""
    count = max(4, int(20_000 * scale))
    jobs = [builders.job(f"job-{run}", pod=real_template(run)) for run in range(count)]
    classes = (builders.priority_class(f"class-{value}", value) for value in range(5))
    bench = _bench(*classes, *jobs, cpu=0)
    complete = {"status": {"conditions": [{"type": "Complete", "status": "True"}]}}
    bench.seconds(*(bench.changed(job, complete) for job in jobs[::2]))
    bench.put(
        bench.changed(builders.cluster_queue(), {"spec": builders.cluster_queue(cpu=1)["spec"]})
    )

    began = time.process_time()
    bench.restart()
    listed, requests = time.process_time(), []
    while not any(isinstance(each, Write) and each.kind is WORKLOAD for each in requests):
        requests = bench.engine.advance(bench.now, 1)
        for request in requests:
            bench.engine.handle_result(request, bench.api.answer(request, bench.now), bench.now)
    admitted = time.process_time()
    assert bench.count(lambda workload: workload.is_admitted) == 1
    rest = bench.seconds()
    assert sum(not job["spec"].get("suspend") for job in bench.api.all(JOB)[1::2]) == 1
    return {
        "s to take in the lists": listed - began,
        "s from then to the admission": admitted - listed,
        "s for the rest of the first pass": rest,
    }


CASES = {"job_deletions": deletions, "job_pod_event": pod_event, "job_start": start}
