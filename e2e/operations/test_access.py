"""The health probes, and the roles that the manifests ship for people."""

import pytest

from e2e.support.operations import account, client, probe
from e2e.support.waiting import eventually
from e2e.support.world import QUEUE, template
from pykueue.sandbox.client import RequestError


def forbidden(action):
    with pytest.raises(RequestError) as refused:
        action()
    return refused.value.code == 403


def test_the_probes_answer_over_plain_http_without_a_token(world):
    assert probe(world.manager, "/healthz") == 200
    assert probe(world.manager, "/readyz") == 200
    assert probe(world.manager, "/metrics") == 404


def test_a_batch_user_submits_jobs_and_reads_their_state_but_cannot_grant_quota(world):
    queue = world.queue()
    user = client(world, account(world, "user", "kueue-batch-user-role"))
    job = world.build(
        "Job", "mine", labels={QUEUE: "main"}, template=template(restartPolicy="Never")
    )
    job = eventually(lambda: user.create(job))
    world.runs(1)
    (workload,) = user.list("Workload", world.namespace)
    (local,) = user.list("LocalQueue", world.namespace)
    assert user.list("PyTorchJob", world.namespace) == []
    assert forbidden(lambda: user.patch(workload, {"spec": {"priority": 1000}}))
    assert forbidden(lambda: user.patch(workload, {"status": {"admission": None}}, "status"))
    assert forbidden(lambda: user.delete(local))
    assert forbidden(lambda: user.get(queue))
    user.delete(job)
    world.runs(0)


def test_a_batch_admin_manages_queues_and_workloads_but_writes_no_status(world):
    admin = client(world, account(world, "admin", "kueue-batch-admin-role", everywhere=True))
    queue = world.queue()
    workload = world.admitted(world.workload("one"))
    eventually(lambda: admin.patch(queue, {"spec": {"queueingStrategy": "StrictFIFO"}}))
    admin.create(world.build("ResourceFlavor", "spare"), dryRun="All")
    admin.create(world.build("Cohort", "team"), dryRun="All")
    admin.create(world.build("LocalQueue", "more", clusterQueue=world.name("main")))
    admin.patch(workload, {"spec": {"active": False}})
    eventually(lambda: world.has(workload, "Evicted"))
    assert forbidden(lambda: admin.patch(workload, {"status": {"admission": None}}, "status"))
    assert forbidden(lambda: admin.list("Secret", world.namespace))
