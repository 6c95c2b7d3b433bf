"""Taking over from a Kueue that is midway through a request, and leaving it what it can use.

The scenarios play Kueue: its objects lack pykueue's annotations, and it writes the state of a check
as a field manager of its own.
"""

import json

from e2e.support.basics import evictions, manager_down, reaches
from e2e.support.provisioning import (
    CLASS,
    CONSUMES,
    OF_CLASS,
    controlled_by,
    entry,
    pod_templates,
    provide,
    provisioned_queue,
    request_crd,  # noqa: F401
    request_of,
    requests,
    retries,
    say,
    uid,
)
from e2e.support.waiting import consistently, eventually
from e2e.support.world import PREFIX
from pykueue.sandbox.client import now


def made_by_kueue(world, request):
    """Replace a request and its template with Kueue's, whose template the Workload still owns."""
    [made] = pod_templates(world, request)

    def again(obj, field):
        world.kube.delete(obj)
        kept = {key: obj["metadata"][key] for key in ("name", "namespace", "labels")}
        metadata = kept | {"ownerReferences": request["metadata"]["ownerReferences"]}
        return world.kube.create(
            {key: obj[key] for key in ("apiVersion", "kind", field)} | {"metadata": metadata}
        )

    again(made, "template")
    return again(request, "spec")


def answered_by_kueue(world, workload, **fields):
    checks = [entry(world, workload) | {"lastTransitionTime": now()} | fields]
    body = {key: workload[key] for key in ("apiVersion", "kind")}
    body |= {"metadata": {"name": workload["metadata"]["name"]}}
    world.kube.request(
        "PATCH",
        world.kube.path(workload, "status"),
        content=json.dumps(body | {"status": {"admissionChecks": checks}}),
        params={"fieldManager": PREFIX + "provisioning-request", "force": "true"},
        headers={"Content-Type": "application/apply-patch+yaml"},
    )


def waiting(world, name):
    workload = world.workload_of(world.job(name))
    return workload, request_of(world, workload)


def test_requests_that_are_open_provisioned_or_failed_are_taken_up_as_they_are(world):
    provisioned_queue(world, retryStrategy=retries(1))
    (still_open, a), (answered, b), (failed, c) = (waiting(world, name) for name in "abc")
    with manager_down(world):
        a = say(world, made_by_kueue(world, a), "At noon", Provisioned=False)
        b = say(world, made_by_kueue(world, b), Provisioned=True)
        say(world, made_by_kueue(world, c), Failed=True)
        answered_by_kueue(world, failed, state="Retry", requeueAfterSeconds=1)
    world.admitted(answered)
    second = request_of(world, failed, 2)
    eventually(lambda: entry(world, still_open)["message"] == "At noon")
    assert list(map(uid, requests(world))) == [uid(a), uid(b), uid(second)]
    assert evictions(world.kube.get(failed)) == {("AdmissionCheck", ""): 1}
    eventually(lambda: controlled_by(pod_templates(world, a)[0]) == [uid(a)], 60)
    provide(world, still_open)


def test_updates_that_kueues_field_manager_owns_last_for_one_reservation(world):
    provisioned_queue(world)
    workload, request = waiting(world, "job")
    with manager_down(world):
        old = say(world, made_by_kueue(world, request), Provisioned=True)
        marks = {CONSUMES: old["metadata"]["name"], OF_CLASS: CLASS, "example.com/old": "yes"}
        updates = [{"name": "main", "annotations": marks}]
        answered_by_kueue(world, workload, state="Ready", podSetUpdates=updates)
    [pod] = world.runs(1)
    world.manager.restart()
    consistently(lambda: list(map(uid, world.running() + requests(world))) == [uid(pod), uid(old)])

    world.set_active(workload, False)
    reaches(world, workload, "QuotaReserved", False)
    assert not entry(world, workload).get("podSetUpdates")
    world.set_active(workload, True)
    assert uid(provide(world, workload)) != uid(old)
    assert "example.com/old" not in world.runs(1)[0]["metadata"]["annotations"]
