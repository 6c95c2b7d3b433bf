"""What an admin sets up: a default queue where work already runs, and the kinds of the API."""

import pytest

from e2e.support.basics import uids
from e2e.support.operations import account, client
from e2e.support.serving import edit_container, runs_anew, runs_image, scale
from e2e.support.waiting import eventually
from e2e.support.world import QUEUE, template


def default_queue_comes(world):
    """Create the LocalQueue `default`, and wait until the webhooks know of it."""
    world.queue(cpu=8)
    world.make("LocalQueue", "default", clusterQueue=world.name("main"))
    probe = world.build("Job", "probe", template=template(restartPolicy="Never"))
    eventually(lambda: QUEUE in world.kube.create(probe, dryRun="All")["metadata"]["labels"])


@pytest.mark.parametrize("kind", ["statefulset", "deployment"])
def test_a_serving_object_older_than_the_default_queue_scales_and_rolls(world, kind):
    serving_object = getattr(world, kind)(queue=None, replicas=1)
    eventually(lambda: world.status(serving_object).get("readyReplicas") == 1)
    older = world.runs(1)
    default_queue_comes(world)
    scale(world, serving_object, 2)
    assert uids(older) <= uids(world.runs(2))
    edit_container(world, serving_object, "image", "sleep:2")
    runs_image(world, 2, "sleep:2")


def test_a_leaderworkerset_older_than_the_default_queue_gets_whole_new_groups(world):
    serving_object = world.leaderworkerset(queue=None, replicas=1, size=2)
    older = world.runs(2)
    default_queue_comes(world)
    scale(world, serving_object, 2)
    assert uids(older) <= uids(world.runs(4))


def test_a_job_older_than_the_default_queue_is_resized_and_gets_its_replacements(world):
    job = world.job(queue=None, completions=50)
    older = world.runs(1)
    default_queue_comes(world)
    world.kube.patch(job, {"spec": {"parallelism": 2}})
    world.kube.delete(older[0])
    runs_anew(world, 2, older)


def test_a_batch_admin_manages_priority_classes_checks_and_queued_serving_objects(world):
    admin = client(world, account(world, "admin", "kueue-batch-admin-role", everywhere=True))
    urgent = world.build("WorkloadPriorityClass", "urgent") | {"value": 10}
    made = eventually(lambda: admin.create(urgent))
    assert admin.patch(made, {"value": 20})["value"] == 20
    admin.delete(made)
    admin.delete(admin.create(world.build("AdmissionCheck", "check", controllerName="a.io/b")))
    world.queue()
    serving_object = world.statefulset(replicas=1)
    world.runs(1)
    admin.patch(serving_object, {"metadata": {"annotations": {"pykueue/paused": "true"}}})
    world.runs(0)
