"""A manifest that is sent again unchanged takes nothing from a running job, and stops nothing."""

import json

import pytest

from e2e.support.basics import manager_acts, uids
from e2e.support.kinds import KINDS, kind_crds, start, with_kinds  # noqa: F401
from e2e.support.world import PREFIX, QUEUE, template
from pykueue.api.objects import ensure

pytestmark = with_kinds
SPOT = {"key": "example.com/spot", "operator": "Exists"}
APPLY, REPLACE = ("apply",), ("replace",)
ON_SERVER = ("apply", "--server-side", "--force-conflicts")


def send(world, manifest, command):
    world.cluster.kubectl(*command, "--validate=false", "-f-", stdin=json.dumps(manifest))
    return world.kube.get(manifest)


@pytest.mark.beyond
@pytest.mark.parametrize("kind", ["RayCluster", "RayJob", "JobSet", "MPIJob", "AppWrapper"])
def test_a_custom_kind_keeps_its_admission(world, kind):
    world.flavor(nodeLabels={"example.com/pool": "spot"}, tolerations=[SPOT])
    world.queue(cpu=100)
    entry = KINDS[kind]
    manifest = world.build(kind, "demo", api=entry.api, labels={QUEUE: "main"}, **entry.sample())
    job = send(world, manifest, APPLY)
    try:
        start(world, job)
        started = world.kube.get(job)["spec"]
        assert send(world, manifest, APPLY)["spec"] == started
        *parents, field = entry.suspend.split("/")
        ensure(manifest["spec"], *parents)[field] = True
        for command in (APPLY, REPLACE, ON_SERVER):
            assert send(world, manifest, command)["spec"] == started, command
        manager_acts(world)
        assert "Stopped" not in world.event_reasons(job)
    finally:
        world.kube.delete(job)


@pytest.mark.beyond
@pytest.mark.parametrize("command", [APPLY, ON_SERVER], ids=" ".join)
def test_a_partly_admitted_job_keeps_its_size_and_its_pods(world, command):
    world.flavor(tolerations=[SPOT])
    world.queue(cpu=2)
    pod = template(restartPolicy="Never", tolerations=[{"key": "mine", "operator": "Exists"}])
    spec = {"suspend": True, "parallelism": 3, "completions": 30, "template": pod}
    notes = {PREFIX + "job-min-parallelism": "1"}
    manifest = world.build("Job", "job", labels={QUEUE: "main"}, annotations=notes, **spec)
    job = send(world, manifest, command)
    try:
        pods, started = world.runs(2), world.kube.get(job)["spec"]
        assert send(world, manifest, command)["spec"] == started
        manager_acts(world)
        assert uids(world.running()) == uids(pods)
    finally:
        world.kube.delete(job)
