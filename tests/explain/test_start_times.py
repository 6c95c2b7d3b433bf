"""When a start time is given, and what is said in its place."""

import pytest

from pykueue.api.settings import PodsReadySettings
from pykueue.api.times import format_time
from tests import builders as b
from tests.explain.gpu_site import GpuSite, gpu_pod

GRACE = 30


def stops_at(site, job, seconds):
    return site.record(site.workload_of(job)).true_since("Admitted") + seconds


def test_a_job_that_later_ones_can_overtake_gets_no_time_and_is_told_how_many_have():
    site = GpuSite()
    site.gpu_queue("a", 8)
    running = [site.job("s1", "a", 4, limit=600), site.job("s2", "a", 4, limit=1200)]
    big = site.job("big", "a", 8)
    answer = site.why(big)
    assert "startsBy" not in answer
    assert "No later job has overtaken it yet." in answer["text"]
    for index in range(3):
        running.append(site.job(f"later-{index}", "a", 4, limit=600))
        site.end(running.pop(0))
    answer = site.why(big)
    assert (answer["position"], answer["overtakenBy"], "startsBy" in answer) == (1, 3, False)
    assert "3 later jobs have overtaken it." in answer["text"]


def test_a_later_job_that_has_since_been_preempted_still_counts():
    site = GpuSite()
    site.create(b.priority_class("high", 9))
    site.gpu_queue("a", 8, preemption={"withinClusterQueue": "LowerPriority"})
    site.job("first", "a", 4, priority="high")
    big = site.job("big", "a", 8)
    site.job("later", "a", 4)
    site.job("urgent", "a", 4, priority="high")
    assert site.why(big)["overtakenBy"] == 2


def test_jobs_that_started_while_it_was_paused_have_not_overtaken_it():
    site = GpuSite()
    site.gpu_queue("a", 8)
    paused = site.job("paused", "a", 8, annotations={"pykueue/paused": "true"})
    site.job("later", "a", 4)
    site.wait(2)
    site.patch(paused, {"metadata": {"annotations": {"pykueue/paused": None}}})
    assert site.why(paused)["overtakenBy"] == 0


def test_under_strict_fifo_the_room_adds_up_and_only_the_head_gets_a_time():
    site = GpuSite()
    site.gpu_queue("a", 12, queueingStrategy="StrictFIFO")
    site.job("short", "a", 4, limit=100)
    long = site.job("long", "a", 4, limit=900)
    site.job("endless", "a", 4)
    answer = site.why(site.job("head", "a", 8))
    assert answer["startsBy"] == format_time(stops_at(site, long, 900) + GRACE)
    assert "It starts in 15m (" in answer["text"] and "when job/long has stopped" in answer["text"]
    assert "startsBy" not in site.why(site.job("behind", "a", 1))


@pytest.mark.parametrize(
    ("limits", "seconds"),
    [
        ({"limit": 600}, 600),
        ({"activeDeadlineSeconds": 600}, 600),
        ({"limit": 900, "activeDeadlineSeconds": 300}, 300),
        ({"limit": 600, "pod": gpu_pod(8, terminationGracePeriodSeconds=330)}, 900),
    ],
)
@pytest.mark.parametrize("racks", [False, True])
def test_one_job_that_frees_all_the_room_gives_a_time_by_either_limit(racks, limits, seconds):
    site = GpuSite(racks)
    site.node("n0")
    site.gpu_queue("a", 8)
    first = site.job("first", "a", 8, **limits)
    assert site.why(site.job("w", "a", 8))["startsBy"] == format_time(
        stops_at(site, first, seconds) + GRACE
    )


def test_the_deadline_of_a_kubeflow_job_is_a_limit_and_that_of_a_pod_template_is_not():
    site = GpuSite()
    site.gpu_queue("a", 16)
    site.job("retried", "a", 8, pod=gpu_pod(8, activeDeadlineSeconds=60))
    policy = {"activeDeadlineSeconds": 600}
    train = site.create(b.pytorchjob("train", "a", 1, gpu_pod(8), runPolicy=policy))
    answer = site.why(site.job("w", "a", 8))
    assert answer["startsBy"] == format_time(stops_at(site, train, 600) + GRACE)


def test_there_is_no_time_where_another_queue_could_take_the_room():
    site = GpuSite()
    site.gpu_queue("a", 8, queueingStrategy="StrictFIFO")
    site.job("first", "a", 8, limit=600)
    waiting = site.job("w", "a", 8)
    assert "startsBy" in site.why(waiting)
    site.gpu_queue("b", 0)
    assert "startsBy" not in site.why(waiting)


def test_there_is_no_time_where_a_later_job_that_is_not_ready_could_block_it():
    site = GpuSite(pods_ready=PodsReadySettings(block_admission=True))
    site.gpu_queue("a", 8)
    site.job("first", "a", 8, limit=600)
    assert "startsBy" not in site.why(site.job("w", "a", 8))
