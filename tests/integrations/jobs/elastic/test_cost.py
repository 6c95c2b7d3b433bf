"""What the engine does for one pod of an elastic job does not grow with the job."""

import sys

import pytest

from pykueue.api.objects import clone, merged
from pykueue.api.settings import Settings
from pykueue.integrations.registry import build_registry
from tests import builders
from tests.engine.harness import Cluster
from tests.integrations.jobs.elastic.harness import GATE, is_gated, manifest
from tests.integrations.jobs.running_jobs import controlled_by


def calls_of(action):
    calls = 0

    def count(*_):
        nonlocal calls
        calls += 1

    sys.setprofile(count)
    try:
        action()
    finally:
        sys.setprofile(None)
    return calls


def job_with_pods(job, size, change=None):
    """Return a cluster with quota for `size` pods, and twice as many pods that are to be made."""
    cluster = Cluster()
    cluster.create(builders.flavor(nodeLabels={"pool": "spot"}))
    cluster.queue(cpu=size)
    job = cluster.patch(cluster.create(job), {"spec": {"parallelism": 2 * size}})
    pod = merged(job["spec"]["template"], change or {}) | {"apiVersion": "v1", "kind": "Pod"}
    pod["metadata"] |= {"namespace": builders.NAMESPACE, "ownerReferences": controlled_by(job)}
    return cluster, [merged(clone(pod), {"metadata": {"name": f"p{n}"}}) for n in range(2 * size)]


def test_a_pod_that_ends_while_growth_waits_costs_the_same_in_a_job_of_any_size():
    def cost(size):
        cluster, pods = job_with_pods(manifest(size, completions=10 * size), size)
        cluster.create(*pods, webhooks=False)
        ended = {"status": {"phase": "Succeeded"}}
        cluster.patch(pods[0], ended)
        calls = calls_of(lambda: cluster.patch(pods[1], ended))
        assert sum(map(is_gated, cluster.pods())) == size - 2
        return calls

    assert cost(300) < 1.2 * cost(20)


PLANS = {
    "in no queue": ({"queue": None, "pod": builders.template(schedulingGates=[GATE])}, None),
    "for another flavor": ({}, {"spec": {"nodeSelector": {"pool": "other"}}}),
}


@pytest.mark.parametrize(("fields", "change"), PLANS.values(), ids=PLANS)
def test_a_plan_for_pods_that_get_no_slot_costs_the_same_however_many_wait(fields, change):
    def cost(size):
        cluster, pods = job_with_pods(manifest(size, completions=10 * size, **fields), size, change)
        cluster.create(*pods, webhooks=False, settle=False)
        store, key = cluster.engine.store, (builders.NAMESPACE, "job")
        reconciler = build_registry(Settings(frameworks=("batch/job",))).integrations[0]
        assert reconciler.reconcile(key, store, cluster.now).writes
        return calls_of(lambda: reconciler.reconcile(key, store, cluster.now))

    assert cost(600) < 1.1 * cost(60)
