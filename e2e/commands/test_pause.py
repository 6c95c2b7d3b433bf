"""`pause` and `resume`, with no right but `patch` on the job."""

import pytest

from e2e.support.operations import RBAC, reserving
from e2e.support.waiting import consistently, eventually

GROUPS = ["", "batch", "apps", "kubeflow.org", "leaderworkerset.x-k8s.io"]
KINDS = {"job": 1, "pytorchjob": 1, "deployment": 2, "statefulset": 2, "leaderworkerset": 2}


@pytest.fixture
def owner(world, person):
    resources = [f"{kind}s" for kind in (*KINDS, "pod")]
    rule = {"apiGroups": GROUPS, "resources": resources, "verbs": ["patch"]}
    role = world.create(world.build("ClusterRole", "patcher", api=RBAC) | {"rules": [rule]})
    return person("owner", role["metadata"]["name"])


@pytest.mark.parametrize(("kind", "pods"), KINDS.items())
def test_pause_stops_the_pods_and_frees_the_quota_until_resume(world, owner, kind, pods):
    world.queue()
    getattr(world, kind)("it")
    world.runs(pods)
    owner.sees(f"pause {kind}/it", 0, "paused")
    eventually(lambda: not world.running() and not reserving(world))
    consistently(lambda: not world.running())
    assert all(workload["spec"]["active"] for workload in world.workloads())
    owner.sees(f"resume {kind} it", 0, f"{kind}/it resumed")
    world.runs(pods)


def test_a_pause_lasts_through_scaling_and_a_restart(world, owner):
    world.queue()
    deployment = world.deployment()
    world.runs(2)
    owner.sees("pause deploy/web", 0, "paused")
    world.runs(0)
    world.kube.patch(deployment, {"spec": {"replicas": 3}})
    world.manager.restart()
    consistently(lambda: not world.running(), 3)
    owner.sees("resume deploy/web", 0, "resumed")
    world.runs(3)


def test_what_could_not_be_paused_is_refused_and_the_rest_is_done(world, owner):
    world.queue()
    world.pod("solo")
    world.job("loose", queue=None)
    world.job()
    world.runs(3)
    refusals = "nothing would make them again", "job/loose has no label", '"absent" not found'
    owner.sees("pause pod/solo job/loose job/absent job/job", 1, *refusals, "job/job")
    world.runs(2)
