"""Pods that nothing admitted are stopped, once their controller has had its turn."""

import pytest

from pykueue.api.kinds import POD
from pykueue.api.objects import merged
from pykueue.controllers.live_pods.violations import LONG_DELAY, SHORT_DELAY
from pykueue.core.requests import Outcome, Read, Result
from tests import builders
from tests.builders import PREFIX
from tests.controllers.live_pods.scene import STRAY, unmarked, with_sidecar
from tests.integrations.jobs.operators import acknowledge_stop, show, suspended, template_of
from tests.integrations.jobs.test_kinds import jobset, raycluster
from tests.integrations.pods.pod_cluster import member, owned, pod, statefulset

HOUR = 3600


def debugged(scene, quota):
    """A pod is taken out of its Job, which makes another."""
    scene.queue(cpu=quota)
    job = scene.running_job()
    scene.patch(scene.pod("job-0"), STRAY)
    scene.add_pod(job, "next")
    return job


def child_job(scene, parent, template):
    child = builders.job("child", None, pod=template, suspend=False)
    return scene.create(owned(child, parent))


def stage_of(parent):
    return parent["spec"]["replicatedJobs"][0]["template"]["spec"]["template"]


def test_a_pod_that_left_its_job_is_stopped_if_the_queue_has_no_room_for_it(scene):
    job = debugged(scene, quota=1)
    scene.wait(SHORT_DELAY - 1)
    assert (scene.usage(), scene.stopping()) == (2, [])
    scene.wait(1)
    assert scene.stopping() == ["job-0"] and scene.is_admitted(job)
    assert "beyond the number that job/job was admitted" in scene.last_event(scene.pod("job-0"))


def test_it_runs_on_for_as_long_as_the_queue_has_room(scene):
    debugged(scene, quota=2)
    scene.wait(HOUR)
    assert (scene.usage(), scene.stopping()) == (2, [])
    scene.set_quota(1)
    scene.wait(SHORT_DELAY)
    assert scene.stopping() == ["job-0"]


def test_it_does_not_keep_the_quota_of_a_job_that_is_stopped(scene):
    job = debugged(scene, quota=2)
    scene.set_active(scene.workload_of(job), False)
    scene.end(scene.pod("next"), "Failed")
    acknowledge_stop(scene, job)
    scene.wait(SHORT_DELAY)
    scene.let_stop()
    assert scene.usage() == 0


def test_it_does_not_keep_the_quota_of_a_job_that_is_deleted(scene):
    job = debugged(scene, quota=2)
    workload = scene.workload_of(job)
    scene.delete(job), scene.delete(workload), scene.end(scene.pod("next"))
    scene.wait(SHORT_DELAY)
    scene.let_stop()
    assert scene.usage() == 0 and not scene.workloads()


@pytest.mark.parametrize("make", [builders.job, builders.pytorchjob])
def test_the_pods_of_a_silent_controller_are_deleted_some_time_after_an_eviction(scene, make):
    scene.queue()
    job = scene.running_job(2, make)
    scene.set_active(scene.workload_of(job), False)
    scene.wait(LONG_DELAY - 1)
    assert scene.stopping() == []
    scene.wait(1)
    assert scene.stopping() == ["job-0", "job-1"]
    scene.let_stop()
    scene.wait(60)
    assert scene.usage() == 0


def test_pods_are_not_deleted_from_under_a_job_that_cannot_be_suspended(scene):
    scene.queue()
    job = scene.running_job()
    answer, patches = scene.api.answer, []

    def refusing(request, now):
        if request.kind.name == "Job" and not isinstance(request, Read):
            patches.append(request)
            return Result(Outcome.REFUSED, message="denied")
        return answer(request, now)

    scene.api.answer, scene._observer.refused = refusing, lambda *_: None
    scene.set_active(scene.workload_of(job), False)
    scene.wait(HOUR)
    assert patches and scene.stopping() == []


@pytest.mark.parametrize("marked", [True, False])
def test_a_pod_that_is_made_in_a_running_jobs_name_and_far_larger_is_stopped(scene, marked):
    scene.queue("default", cpu=2)
    job = scene.running_job(make=builders.pytorchjob, queue="default")
    forged = with_sidecar(template_of(job), cpu="500")
    scene.add_pod(job, "forged", forged if marked else unmarked(forged))
    scene.wait(SHORT_DELAY)
    assert scene.stopping() == ["forged"] and scene.is_admitted(job)
    assert "500 cpu more than was admitted" in scene.last_event(scene.pod("forged"))


def test_so_is_one_that_takes_devices_from_a_queue_that_has_none(scene):
    scene.queue(quotas={"default": {"cpu": 4, "example.com/gpu": 0}})
    job = scene.create(builders.job())
    scene.add_pod(job, "a", with_sidecar(template_of(job), **{"example.com/gpu": "1"}))
    scene.wait(SHORT_DELAY)
    assert scene.stopping() == ["a"]


def test_so_is_a_pod_of_a_group_that_was_resized_behind_the_webhooks_back(scene):
    scene.queue(cpu=2)
    scene.create(member("a"), member("b"))
    scene.run()
    scene.resize("a", 500, webhooks=False)
    scene.wait(SHORT_DELAY)
    assert scene.stopping() == ["a"]


@pytest.mark.parametrize("state", ["waiting", "ended"])
def test_a_pod_that_is_made_in_the_name_of_a_job_without_quota_is_stopped(scene, state):
    """The Job controller lets go of a pod that lacks its labels, which hides nothing."""
    scene.queue("default", cpu=0 if state == "waiting" else 1)
    job = scene.create(builders.job(queue=None))
    show(scene, job, "Complete" if state == "ended" else None)
    scene.patch(scene.add_pod(job, "forged", builders.template()), STRAY)
    scene.wait(SHORT_DELAY)
    assert scene.stopping() == ["forged"]


def test_a_pod_that_names_another_workload_still_counts_for_its_job(scene):
    scene.queue(cpu=4)
    job = scene.running_job(make=builders.pytorchjob)
    notes = {"metadata": {"annotations": {PREFIX + "workload": "no-such"}}}
    scene.add_pod(job, "forged", merged(template_of(job), notes))
    assert scene.usage() == 2


def test_a_pod_that_borrows_the_marks_of_a_statefulsets_is_stopped(scene):
    scene.queue("default", cpu=1)
    service = scene.create(statefulset(queue="default", replicas=1))
    scene.sync(service)
    notes = {PREFIX + "workload": scene.workload_of(service)["metadata"]["name"]}
    scene.add_pod(service, "forged", builders.template(annotations=notes))
    scene.wait(SHORT_DELAY)
    assert scene.stopping() == ["forged"]


def test_a_child_whose_pod_is_far_too_large_is_ended_since_it_would_be_resumed(scene):
    scene.queue(cpu=20)
    parent = scene.create(jobset())
    child = child_job(scene, parent, with_sidecar(stage_of(parent), cpu="500"))
    scene.add_pod(child, "large")
    scene.wait(SHORT_DELAY)
    assert scene.get(child)["spec"]["activeDeadlineSeconds"] == 1
    assert not suspended(scene.get(child)) and scene.is_admitted(parent)


def test_a_child_that_was_handed_to_another_job_is_ended_when_its_own_gives_way(scene):
    scene.queue(cpu=40)
    parent = scene.create(jobset())
    other = scene.create(merged(jobset(), {"metadata": {"name": "other"}}))
    child = child_job(scene, parent, stage_of(parent))
    scene.add_pod(child, "a")
    scene.patch(child, {"metadata": owned(builders.job("child", None), other)["metadata"]})
    scene.set_active(scene.workload_of(parent), False)
    scene.wait(LONG_DELAY)
    assert scene.get(child)["spec"]["activeDeadlineSeconds"] == 1 and scene.is_admitted(other)


def test_the_child_of_an_orphaned_workload_is_suspended_when_that_is_evicted(scene):
    scene.queue(cpu=20)
    parent = scene.create(jobset())
    child, workload = child_job(scene, parent, stage_of(parent)), scene.workload_of(parent)
    scene.add_pod(child, "a")
    scene.patch(workload, STRAY, False, False), scene.patch(child, STRAY, False, False)
    scene.delete(parent)
    scene.wait(HOUR)
    assert scene.record(workload).has_quota_reservation and not suspended(scene.get(child))
    scene.set_active(workload, False)
    scene.wait(SHORT_DELAY)
    assert suspended(scene.get(child))


def crowded(scene, quota):
    scene.queue(cpu=quota)
    job = scene.running_job(make=builders.pytorchjob)
    scene.add_pod(job, "second"), scene.add_pod(job, "third")
    return job


def test_a_job_that_runs_more_than_twice_its_pods_past_the_quota_is_deactivated(scene):
    job = crowded(scene, quota=2)
    assert scene.is_admitted(job)
    scene.wait(SHORT_DELAY)
    workload = scene.workload_of(job)
    assert scene.condition(workload, "Evicted") == ("True", "DeactivatedDueToTooManyPods")
    assert "3 pods where 1 were admitted" in scene.record(workload).conditions["Evicted"].message
    assert suspended(scene.get(job))


def test_so_is_one_whose_child_job_was_scaled_by_a_single_pod(scene):
    scene.queue(cpu=100)
    parent = scene.create(jobset())
    child, workload = child_job(scene, parent, stage_of(parent)), scene.workload_of(parent)
    scene.set_quota(scene.charged())
    for index in range(scene.record(workload).pod_sets[0].count):
        scene.add_pod(child, f"pod-{index}")
    scene.delete(scene.pod("pod-0"))
    scene.add_pod(child, "replacement")
    scene.wait(SHORT_DELAY)
    assert scene.is_admitted(parent)
    scene.add_pod(child, "one-more")
    scene.wait(SHORT_DELAY)
    assert scene.condition(workload, "Evicted") == ("True", "DeactivatedDueToTooManyPods")


def test_within_the_quota_it_is_only_charged(scene):
    job = crowded(scene, quota=3)
    scene.wait(HOUR)
    assert scene.is_admitted(job) and scene.usage() == 3


def test_a_pod_whose_deletion_the_watch_has_not_shown_gets_no_job_deactivated(scene):
    job = crowded(scene, quota=2)
    del scene.api.objects[POD]["team", "job-0"]
    scene.wait(HOUR)
    assert scene.is_admitted(job) and scene.usage() == 2


def test_pods_that_someone_else_runs_are_not_stopped(scene):
    """One is of a bare Workload that waits, one of another framework, one of an unqueued Job."""
    scene.queue(cpu=0)
    scene.create(builders.workload("bare"))
    other = {"apiVersion": "example.com/v1", "kind": "Run", "metadata": {"name": "r", "uid": "r"}}
    gone = builders.template(annotations={PREFIX + "workload": "gone"})
    scene.create(pod("a", None, annotations={PREFIX + "workload": "bare"}))
    scene.add_pod(other, "b", gone)
    scene.add_pod(scene.create(builders.job(queue=None)), "c", gone)
    scene.wait(HOUR)
    assert scene.run() == ["a", "b", "c"] and scene.stopping() == []


def test_where_all_pods_are_queued_the_name_of_a_bare_workload_covers_none(scene):
    scene.queue("default", cpu=0)
    scene.create(builders.workload("bare", "default"))
    scene.create(pod("a", None, annotations={PREFIX + "workload": "bare"}), webhooks=False)
    scene.run()
    scene.wait(SHORT_DELAY)
    assert scene.stopping() == ["a"]


@pytest.mark.parametrize("gates", [[], [{"name": PREFIX + "topology"}]])
@pytest.mark.parametrize("end", ["evicted", "deleted"])
def test_the_pods_of_an_orphaned_workload_go_when_that_does(scene, gates, end):
    scene.queue()
    job = scene.create(builders.job())
    workload = scene.workload_of(job)
    made = scene.add_pod(job, "a", merged(template_of(job), {"spec": {"schedulingGates": gates}}))
    scene.patch(workload, STRAY, False, False), scene.patch(made, STRAY, False, False)
    scene.delete(job)
    assert scene.usage() == 1
    scene.delete(workload) if end == "deleted" else scene.set_active(workload, False)
    scene.let_stop()
    assert scene.usage() == 0 and not scene.pods()


def test_a_child_that_another_owner_keeps_alive_does_not_outlive_its_parents_quota(scene):
    scene.queue(cpu=20)
    parent = scene.create(jobset())
    child, workload = child_job(scene, parent, stage_of(parent)), scene.workload_of(parent)
    scene.add_pod(child, "a")
    scene.delete(parent), scene.delete(workload)
    scene.wait(SHORT_DELAY)
    assert suspended(scene.get(child))


def test_rays_clean_up_job_runs_after_its_clusters_quota_is_gone(scene):
    scene.queue("default", quotas={"default": {"cpu": 20, "memory": "9Gi"}})
    cluster = merged(raycluster(), {"metadata": {"finalizers": ["ray.io/redis"]}})
    cluster = scene.create(merged(cluster, {"metadata": {"labels": {builders.QUEUE: "default"}}}))
    workload = scene.workload_of(cluster)
    scene.delete(cluster), scene.delete(workload)
    child = child_job(scene, cluster, cluster["spec"]["headGroupSpec"]["template"])
    scene.add_pod(child, "clean-up")
    scene.wait(300)
    assert not scene.workloads() and not suspended(scene.get(child)) and scene.stopping() == []
