"""The event of a reservation counts the wait from when the job was last queued."""

import re

from e2e.support.waiting import eventually
from pykueue.api.names import PAUSED_ANNOTATION

OUT_OF_THE_QUEUE = 8


def reported_wait(world, owner):
    uid = world.admitted(world.workload_of(owner))["metadata"]["uid"]

    def waits():
        events = world.kube.list("Event", world.namespace)
        messages = (each["message"] for each in events if each["involvedObject"]["uid"] == uid)
        return re.findall(r"wait time since queued was (\d+)s", " ".join(messages))

    [seconds] = eventually(waits)
    return int(seconds)


def test_time_spent_paused_or_at_zero_replicas_is_no_wait(world):
    queue = world.queue(stopPolicy="Hold", active=False)
    world.flavor()
    job = world.job(annotations={PAUSED_ANNOTATION: "true"})
    serving, waiting = world.statefulset(replicas=1), world.job("waiting")
    world.workload_of(serving)
    world.kube.patch(serving, {"spec": {"replicas": 0}})
    world.stays_pending(world.workload_of(waiting), seconds=OUT_OF_THE_QUEUE)

    world.kube.patch(job, {"metadata": {"annotations": {PAUSED_ANNOTATION: None}}})
    world.kube.patch(serving, {"spec": {"replicas": 1}})
    world.kube.patch(queue, {"spec": {"stopPolicy": "None"}})
    since_creation = reported_wait(world, waiting)
    for requeued in (job, serving):
        assert reported_wait(world, requeued) <= since_creation - OUT_OF_THE_QUEUE / 2
