"""Memory with pod templates of a realistic size."""

import psutil
import pytest

from e2e.support.operations import counts
from e2e.support.waiting import eventually
from e2e.support.world import condition
from tests.real_size import real_template

JOBS = 400
LIMIT_KIB = 512 * 1024


def resident_kib(world):
    process = psutil.Process(world.manager.process.pid)
    return sum(each.memory_info().rss for each in [process, *process.children(True)]) // 1024


@pytest.mark.beyond
@pytest.mark.timeout(900)
def test_ten_thousand_waiting_jobs_would_fit_in_the_shipped_memory_limit(world):
    world.manager.restart()  # Memory that earlier scenarios freed would hide the growth.
    queue = world.queue(cpu=0)
    world.workload_of(world.job("warm-up", pod=real_template("warm-up")))
    before = resident_kib(world)
    for run in range(JOBS):
        world.job(f"sweep-{run}", pod=real_template(run))
    eventually(lambda: counts(world, queue) == (0, JOBS + 1), 300)
    eventually(lambda: all(condition(w, "QuotaReserved") for w in world.workloads()), 300)
    each = (resident_kib(world) - before) / JOBS
    assert before + 10_000 * each < LIMIT_KIB, f"{each:.0f} KiB for each waiting Job"
