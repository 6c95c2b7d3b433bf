"""A ClusterQueue's default time limit, and mistakes in the annotations that hold settings."""

import subprocess

import pytest

from e2e.support.basics import (
    MAX_TIME,
    local_queue,
    reaches,
    refused,
    relabel,
    set_quota,
    uids,
    waits,
)
from e2e.support.operations import client
from e2e.support.waiting import consistently, eventually
from e2e.support.world import condition
from pykueue.sandbox.client import ref

pytestmark = pytest.mark.beyond

DEFAULT = "pykueue/default-time-limit"
EXCEEDED = "DeactivatedDueToMaximumExecutionTimeExceeded"


def annotate(world, obj, annotations):
    return world.kube.patch(obj, {"metadata": {"annotations": annotations}})


def set_default(world, queue, value):
    """Edit the annotation, and wait until the manager has seen that."""
    annotate(world, queue, {DEFAULT: value, "pykueue/probe": ""})
    eventually(lambda: "probe" in condition(world.kube.get(queue), "Active")["message"])
    annotate(world, queue, {"pykueue/probe": None})
    eventually(lambda: "probe" not in condition(world.kube.get(queue), "Active")["message"])


def limit_of(world, workload):
    return world.kube.get(workload)["spec"].get("maximumExecutionTimeSeconds")


def test_batch_work_is_stopped_at_the_default_and_serving_work_is_not(world):
    queue = world.queue(cpu=8)
    set_default(world, queue, "5s")
    world.statefulset(replicas=1)
    world.deployment("api", replicas=1)
    world.runs(2)
    serving = world.workloads()
    job, bare = world.job(), world.workload("bare")
    assert bare["spec"]["maximumExecutionTimeSeconds"] == 5
    of_job, of_pod = world.workload_of(job), world.workload_of(world.pod())
    world.admitted(of_job, bare)
    world.manager.restart()
    for workload in (bare, of_job):
        assert reaches(world, workload, "Evicted", True, EXCEEDED)["spec"]["active"] is False
    assert of_pod["spec"]["maximumExecutionTimeSeconds"] == 5
    world.runs(2)
    assert [limit_of(world, each) for each in serving] == [None, None]
    assert all(world.has(each, "Admitted") for each in serving)


def test_an_edit_applies_to_work_that_waits_and_not_to_work_that_runs(world):
    queue = world.queue(cpu=2)
    unlimited = world.admitted(world.workload_of(world.job("unlimited")))
    set_default(world, queue, "1h")
    running = world.admitted(world.workload_of(world.job("running")))
    pods = uids(world.runs(2))
    waiting = [world.workload_of(world.job("waiting")), world.workload("bare")]
    for each in waiting:
        waits(world, each, seconds=0)
    set_default(world, queue, "2s")
    consistently(lambda: [limit_of(world, each) for each in waiting] == [3600, 3600], 1)
    set_quota(world, queue, {"default": {"cpu": 4}})
    for each in waiting:
        reaches(world, each, "Evicted", True, EXCEEDED)
        assert limit_of(world, each) == 2
    assert [limit_of(world, each) for each in (unlimited, running)] == [None, 3600]
    assert uids(world.runs(2)) == pods


def test_the_owner_extends_the_default_by_the_label_and_resumes_the_job(world):
    set_default(world, world.queue(), "6s")
    extended, stopped = world.job("extended"), world.job("stopped")
    workload = world.admitted(world.workload_of(extended))
    eventually(lambda: not world.kube.get(extended)["spec"]["suspend"])
    with refused("more than its ClusterQueue's default of 6"):
        relabel(world, extended, {MAX_TIME: "3"})
    relabel(world, extended, {MAX_TIME: "600"})
    of_stopped = reaches(world, world.workload_of(stopped), "Evicted", True, EXCEEDED)
    world.runs(1)
    assert world.kube.get(stopped)["spec"]["suspend"]
    stop = of_stopped["metadata"]["annotations"]["pykueue/resumable"]
    annotate(world, stopped, {"pykueue/resume": stop})
    world.runs(2)
    assert condition(world.kube.get(workload), "Admitted") == condition(workload, "Admitted")


def warnings_of_annotate(world, kind, name, annotation):
    kubeconfig = world.cluster.kubeconfig
    command = [world.cluster.programs["kubectl"], f"--kubeconfig={kubeconfig}", "annotate"]
    command += ["-n", world.namespace, kind, name, annotation]
    environment = world.cluster.environment()
    return subprocess.run(
        command, env=environment, capture_output=True, text=True, check=True
    ).stderr


def test_a_mistake_in_an_annotation_is_refused_or_warned_of(world):
    queue = world.queue()
    with refused("metadata.annotations[pykueue/reserve-after]: '1d' is not a duration"):
        annotate(world, queue, {"pykueue/reserve-after": "1d"})
    said = warnings_of_annotate(world, "clusterqueue", world.name("main"), "pykueue/ordr=x")
    assert "Did you mean pykueue/order?" in said
    for kind, name in (("localqueue", "main"), ("namespace", world.namespace)):
        assert "Put it on a ClusterQueue" in warnings_of_annotate(
            world, kind, name, f"{DEFAULT}=1h"
        )
    eventually(
        lambda: "IgnoredAnnotation" in world.event_reasons(world.kube.get(local_queue(world)))
    )


def test_a_stored_bad_value_is_reported_and_blocks_no_edit_and_no_deletion(world):
    queue = world.queue()
    account = ref("ServiceAccount", "kueue-controller-manager", world.manager.namespace)
    manager = client(world, world.cluster.token_for(account))  # Its writes skip the webhooks.
    manager.patch(queue, {"metadata": {"annotations": {DEFAULT: "4 h"}}})
    eventually(lambda: "'4 h'" in condition(world.kube.get(queue), "Active")["message"])
    eventually(lambda: "IgnoredAnnotation" in world.event_reasons(queue))
    workload = world.admitted(world.workload("w"))
    assert limit_of(world, workload) is None
    set_quota(world, queue, {"default": {"cpu": 8}})
    world.kube.delete(workload)
    world.kube.delete(queue)
    eventually(lambda: not world.kube.find(queue))
