"""Pods that nothing admitted are stopped, once their controller has had its turn."""

import pytest

from pykueue.api.kinds import POD
from pykueue.api.objects import merged
from pykueue.controllers.live_pods.violations import LONG_DELAY, SHORT_DELAY
from pykueue.core.requests import Outcome, Read, Result
from tests import builders
from tests.builders import PREFIX
from tests.controllers.live_pods.live_pod_cluster import NO_OWNER, with_sidecar, without_metadata
from tests.integrations.jobs.operators import acknowledge_stop, show, suspended, template_of
from tests.integrations.kinds.test_kinds import jobset, raycluster
from tests.integrations.pods.pod_cluster import member, owned, pod, statefulset

HOUR = 3600


def job_with_detached_pod(cluster, quota):
    """A pod is taken out of its Job, which makes another."""
    cluster.queue(cpu=quota)
    job = cluster.running_job()
    cluster.patch(cluster.pod("job-0"), NO_OWNER)
    cluster.add_pod(job, "next")
    return job


def child_job(cluster, parent, template):
    child = builders.job("child", None, pod=template, suspend=False)
    return cluster.create(owned(child, parent))


def child_template(parent):
    return parent["spec"]["replicatedJobs"][0]["template"]["spec"]["template"]


def jobset_with_child(cluster):
    """Return a new JobSet, the Job that its operator would create, and the JobSet's Workload."""
    parent = cluster.create(jobset())
    child = child_job(cluster, parent, child_template(parent))
    return parent, child, cluster.workload_of(parent)


def test_a_pod_that_left_its_job_is_stopped_if_the_queue_has_no_room_for_it(cluster):
    job = job_with_detached_pod(cluster, quota=1)
    cluster.wait(SHORT_DELAY - 1)
    assert (cluster.usage(), cluster.stopping()) == (2, [])
    cluster.wait(1)
    assert cluster.stopping() == ["job-0"] and cluster.is_admitted(job)
    assert "beyond the number that job/job was admitted" in cluster.last_event(cluster.pod("job-0"))


def test_a_detached_pod_runs_on_for_as_long_as_the_queue_has_room(cluster):
    job_with_detached_pod(cluster, quota=2)
    cluster.wait(HOUR)
    assert (cluster.usage(), cluster.stopping()) == (2, [])
    cluster.set_quota(1)
    cluster.wait(SHORT_DELAY)
    assert cluster.stopping() == ["job-0"]


def test_a_detached_pod_does_not_keep_the_quota_of_a_job_that_is_stopped(cluster):
    job = job_with_detached_pod(cluster, quota=2)
    cluster.set_active(cluster.workload_of(job), False)
    cluster.end(cluster.pod("next"), "Failed")
    acknowledge_stop(cluster, job)
    cluster.wait(SHORT_DELAY)
    cluster.let_stop()
    assert cluster.usage() == 0


def test_a_detached_pod_does_not_keep_the_quota_of_a_job_that_is_deleted(cluster):
    job = job_with_detached_pod(cluster, quota=2)
    workload = cluster.workload_of(job)
    cluster.delete(job), cluster.delete(workload), cluster.end(cluster.pod("next"))
    cluster.wait(SHORT_DELAY)
    cluster.let_stop()
    assert cluster.usage() == 0 and not cluster.workloads()


@pytest.mark.parametrize("make", [builders.job, builders.pytorchjob])
def test_the_pods_of_a_silent_controller_are_deleted_some_time_after_an_eviction(cluster, make):
    cluster.queue()
    job = cluster.running_job(2, make)
    cluster.set_active(cluster.workload_of(job), False)
    cluster.wait(LONG_DELAY - 1)
    assert cluster.stopping() == []
    cluster.wait(1)
    assert cluster.stopping() == ["job-0", "job-1"]
    cluster.let_stop()
    cluster.wait(60)
    assert cluster.usage() == 0


def test_pods_are_not_deleted_from_under_a_job_that_cannot_be_suspended(cluster):
    cluster.queue()
    job = cluster.running_job()
    answer, patches = cluster.api.answer, []

    def refusing(request, now):
        if request.kind.name == "Job" and not isinstance(request, Read):
            patches.append(request)
            return Result(Outcome.REFUSED, message="denied")
        return answer(request, now)

    cluster.api.answer, cluster._observer.refused = refusing, lambda *_: None
    cluster.set_active(cluster.workload_of(job), False)
    cluster.wait(HOUR)
    assert patches and cluster.stopping() == []


@pytest.mark.parametrize("marked", [True, False])
def test_a_pod_that_is_made_in_a_running_jobs_name_and_far_larger_is_stopped(cluster, marked):
    cluster.queue("default", cpu=2)
    job = cluster.running_job(make=builders.pytorchjob, queue="default")
    forged = with_sidecar(template_of(job), cpu="500")
    cluster.add_pod(job, "forged", forged if marked else without_metadata(forged))
    cluster.wait(SHORT_DELAY)
    assert cluster.stopping() == ["forged"] and cluster.is_admitted(job)
    assert "500 cpu more than was admitted" in cluster.last_event(cluster.pod("forged"))


def test_a_pod_that_takes_devices_from_a_queue_that_has_none_is_stopped(cluster):
    cluster.queue(quotas={"default": {"cpu": 4, "example.com/gpu": 0}})
    job = cluster.create(builders.job())
    cluster.add_pod(job, "a", with_sidecar(template_of(job), **{"example.com/gpu": "1"}))
    cluster.wait(SHORT_DELAY)
    assert cluster.stopping() == ["a"]


def test_a_pod_of_a_group_that_grew_too_large_without_the_webhook_is_stopped(cluster):
    cluster.queue(cpu=2)
    cluster.create(member("a"), member("b"))
    cluster.run()
    cluster.resize("a", 500, webhooks=False)
    cluster.wait(SHORT_DELAY)
    assert cluster.stopping() == ["a"]


@pytest.mark.parametrize("state", ["waiting", "ended"])
def test_a_pod_that_is_made_in_the_name_of_a_job_without_quota_is_stopped(cluster, state):
    """The Job controller lets go of a pod that lacks its labels, which hides nothing."""
    cluster.queue("default", cpu=0 if state == "waiting" else 1)
    job = cluster.create(builders.job(queue=None))
    show(cluster, job, "Complete" if state == "ended" else None)
    cluster.patch(cluster.add_pod(job, "forged", builders.template()), NO_OWNER)
    cluster.wait(SHORT_DELAY)
    assert cluster.stopping() == ["forged"]


def test_a_pod_that_names_another_workload_still_counts_for_its_job(cluster):
    cluster.queue(cpu=4)
    job = cluster.running_job(make=builders.pytorchjob)
    notes = {"metadata": {"annotations": {PREFIX + "workload": "no-such"}}}
    cluster.add_pod(job, "forged", merged(template_of(job), notes))
    assert cluster.usage() == 2


def test_a_pod_that_copies_the_annotation_of_a_statefulsets_is_stopped(cluster):
    cluster.queue("default", cpu=1)
    serving = cluster.create(statefulset(queue="default", replicas=1))
    cluster.sync(serving)
    notes = {PREFIX + "workload": cluster.workload_of(serving)["metadata"]["name"]}
    cluster.add_pod(serving, "forged", builders.template(annotations=notes))
    cluster.wait(SHORT_DELAY)
    assert cluster.stopping() == ["forged"]


def test_a_child_whose_pod_is_far_too_large_is_ended_since_it_would_be_resumed(cluster):
    cluster.queue(cpu=20)
    parent = cluster.create(jobset())
    child = child_job(cluster, parent, with_sidecar(child_template(parent), cpu="500"))
    cluster.add_pod(child, "large")
    cluster.wait(SHORT_DELAY)
    assert cluster.get(child)["spec"]["activeDeadlineSeconds"] == 1
    assert not suspended(cluster.get(child)) and cluster.is_admitted(parent)


def test_a_child_that_was_handed_to_another_job_is_ended_when_its_own_gives_way(cluster):
    cluster.queue(cpu=40)
    parent = cluster.create(jobset())
    other = cluster.create(merged(jobset(), {"metadata": {"name": "other"}}))
    child = child_job(cluster, parent, child_template(parent))
    cluster.add_pod(child, "a")
    cluster.patch(child, {"metadata": owned(builders.job("child", None), other)["metadata"]})
    cluster.set_active(cluster.workload_of(parent), False)
    cluster.wait(LONG_DELAY)
    assert cluster.get(child)["spec"]["activeDeadlineSeconds"] == 1 and cluster.is_admitted(other)


def test_the_child_of_an_orphaned_workload_is_suspended_when_that_is_evicted(cluster):
    cluster.queue(cpu=20)
    parent, child, workload = jobset_with_child(cluster)
    cluster.add_pod(child, "a")
    cluster.patch(workload, NO_OWNER, False, False), cluster.patch(child, NO_OWNER, False, False)
    cluster.delete(parent)
    cluster.wait(HOUR)
    assert cluster.record(workload).has_quota_reservation and not suspended(cluster.get(child))
    cluster.set_active(workload, False)
    cluster.wait(SHORT_DELAY)
    assert suspended(cluster.get(child))


def job_with_three_pods(cluster, quota):
    cluster.queue(cpu=quota)
    job = cluster.running_job(make=builders.pytorchjob)
    cluster.add_pod(job, "second"), cluster.add_pod(job, "third")
    return job


def test_a_job_that_runs_more_than_twice_its_pods_past_the_quota_is_deactivated(cluster):
    job = job_with_three_pods(cluster, quota=2)
    assert cluster.is_admitted(job)
    cluster.wait(SHORT_DELAY)
    workload = cluster.workload_of(job)
    assert cluster.condition(workload, "Evicted") == ("True", "DeactivatedDueToTooManyPods")
    assert "3 pods where 1 were admitted" in cluster.record(workload).conditions["Evicted"].message
    assert suspended(cluster.get(job))


def test_a_job_whose_child_job_was_scaled_by_a_single_pod_is_deactivated(cluster):
    cluster.queue(cpu=100)
    parent, child, workload = jobset_with_child(cluster)
    cluster.set_quota(cluster.charged())
    for index in range(cluster.record(workload).pod_sets[0].count):
        cluster.add_pod(child, f"pod-{index}")
    cluster.delete(cluster.pod("pod-0"))
    cluster.add_pod(child, "replacement")
    cluster.wait(SHORT_DELAY)
    assert cluster.is_admitted(parent)
    cluster.add_pod(child, "one-more")
    cluster.wait(SHORT_DELAY)
    assert cluster.condition(workload, "Evicted") == ("True", "DeactivatedDueToTooManyPods")


def test_within_the_quota_too_many_pods_are_only_charged(cluster):
    job = job_with_three_pods(cluster, quota=3)
    cluster.wait(HOUR)
    assert cluster.is_admitted(job) and cluster.usage() == 3


def test_a_pod_whose_deletion_the_watch_has_not_shown_gets_no_job_deactivated(cluster):
    job = job_with_three_pods(cluster, quota=2)
    del cluster.api.objects[POD]["team", "job-0"]
    cluster.wait(HOUR)
    assert cluster.is_admitted(job) and cluster.usage() == 2


def test_pods_that_someone_else_runs_are_not_stopped(cluster):
    """One is of a bare Workload that waits, one of another framework, one of an unqueued Job."""
    cluster.queue(cpu=0)
    cluster.create(builders.workload("bare"))
    other = {"apiVersion": "example.com/v1", "kind": "Run", "metadata": {"name": "r", "uid": "r"}}
    gone = builders.template(annotations={PREFIX + "workload": "gone"})
    cluster.create(pod("a", None, annotations={PREFIX + "workload": "bare"}))
    cluster.add_pod(other, "b", gone)
    cluster.add_pod(cluster.create(builders.job(queue=None)), "c", gone)
    cluster.wait(HOUR)
    assert cluster.run() == ["a", "b", "c"] and cluster.stopping() == []


def test_where_all_pods_are_queued_the_name_of_a_bare_workload_covers_none(cluster):
    cluster.queue("default", cpu=0)
    cluster.create(builders.workload("bare", "default"))
    cluster.create(pod("a", None, annotations={PREFIX + "workload": "bare"}), webhooks=False)
    cluster.run()
    cluster.wait(SHORT_DELAY)
    assert cluster.stopping() == ["a"]


@pytest.mark.parametrize("gates", [[], [{"name": PREFIX + "topology"}]])
@pytest.mark.parametrize("end", ["evicted", "deleted"])
def test_the_pods_of_an_orphaned_workload_go_when_that_does(cluster, gates, end):
    cluster.queue()
    job = cluster.create(builders.job())
    workload = cluster.workload_of(job)
    made = cluster.add_pod(job, "a", merged(template_of(job), {"spec": {"schedulingGates": gates}}))
    cluster.patch(workload, NO_OWNER, False, False), cluster.patch(made, NO_OWNER, False, False)
    cluster.delete(job)
    assert cluster.usage() == 1
    cluster.delete(workload) if end == "deleted" else cluster.set_active(workload, False)
    cluster.let_stop()
    assert cluster.usage() == 0 and not cluster.pods()


def test_a_child_that_another_owner_keeps_alive_does_not_outlive_its_parents_quota(cluster):
    cluster.queue(cpu=20)
    parent, child, workload = jobset_with_child(cluster)
    cluster.add_pod(child, "a")
    cluster.delete(parent), cluster.delete(workload)
    cluster.wait(SHORT_DELAY)
    assert suspended(cluster.get(child))


def test_rays_clean_up_job_runs_after_its_clusters_quota_is_gone(cluster):
    cluster.queue("default", quotas={"default": {"cpu": 20, "memory": "9Gi"}})
    ray_cluster = merged(raycluster(), {"metadata": {"finalizers": ["ray.io/redis"]}})
    ray_cluster = cluster.create(
        merged(ray_cluster, {"metadata": {"labels": {builders.QUEUE: "default"}}})
    )
    workload = cluster.workload_of(ray_cluster)
    cluster.delete(ray_cluster), cluster.delete(workload)
    child = child_job(cluster, ray_cluster, ray_cluster["spec"]["headGroupSpec"]["template"])
    cluster.add_pod(child, "clean-up")
    cluster.wait(300)
    assert (
        not cluster.workloads() and not suspended(cluster.get(child)) and cluster.stopping() == []
    )


def test_each_pod_is_stopped_when_its_own_delay_is_over(cluster):
    cluster.queue(cpu=10)
    job = cluster.running_job(pods=3)
    template = template_of(cluster.get(job))
    cluster.set_active(cluster.workload_of(job), False)
    cluster.wait(LONG_DELAY / 2)
    cluster.add_pod(job, "late", template)
    cluster.wait(LONG_DELAY / 2)
    assert cluster.stopping() == ["job-0", "job-1", "job-2"]
    cluster.wait(LONG_DELAY / 2)
    assert "late" in cluster.stopping()


def test_the_pods_of_child_jobs_in_one_state_are_checked_together(cluster):
    cluster.queue(cpu=100)
    parent, first, workload = jobset_with_child(cluster)
    cluster.add_pod(first, "pod-0")
    for index in range(1, 5):
        sibling = builders.job(f"child-{index}", None, pod=template_of(first), suspend=False)
        cluster.add_pod(cluster.create(owned(sibling, parent)), f"pod-{index}")
    live_pods, key = cluster.engine.scheduler_sync.live_pods, cluster.record(workload).meta.key

    def samples():
        return [pod.meta.name for pod in live_pods.select(key).samples()]

    assert samples() == ["pod-0"]
    show(cluster, sibling, "Failed")
    assert samples() == ["pod-0", "pod-4"]
