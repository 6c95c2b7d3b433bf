"""`why` for each cause, asked by a user who has the batch-user role in one namespace."""

import json

import pytest

from e2e.support.basics import answer, checked_queue, scripted
from e2e.support.topology import RACK, REQUIRED, Site
from e2e.support.waiting import eventually
from e2e.support.world import PREFIX, World, template
from pykueue.cli.verdicts import VERDICTS


def needing(cpu, **spec):
    return template({"cpu": str(cpu)}, **spec)


def in_one(level, cpu):
    return template({"cpu": str(cpu)}, {REQUIRED: level})


def started(world, name, **fields):
    return world.admitted(world.workload_of(world.job(name, **fields)))


# Each cause makes job/job, and returns its verdict and what the answer must mention.


def running(world):
    world.queue()
    world.job()
    return "RUNNING", world.name("main")


def finished(world):
    world.queue()
    world.job(pod=scripted(run_seconds=0))
    return ("FINISHED",)


def unknown_queue(world):
    world.queue("research")
    world.job(queue="reserach")
    return "NEVER", "reserach", "research"


def unknown_priority_class(world):
    world.queue()
    world.priority_class("urgent", 10)
    world.job(labels={PREFIX + "priority-class": world.name("urgnet")})
    return "NEVER", world.name("urgnet"), world.name("urgent")


def unknown_topology_level(world):
    Site(world, {"b/r/n": 4})
    world.job(pod=in_one("example.com/rakc", 1))
    return "NEVER", "example.com/rakc", RACK


def stopped_queue(world):
    world.kube.patch(world.queue(), {"spec": {"stopPolicy": "Hold"}})
    world.job()
    return "PAUSED", world.name("main"), "stopped"


def inactive_queue(world):
    world.queue(quotas={"absent": {"cpu": 1}}, active=False)
    world.job()
    return "NEVER", world.name("absent")


def resource_not_covered(world):
    world.queue()
    world.job(pod=template({"cpu": "1", "memory": "1Gi"}))
    return "NEVER", "memory"


def too_big_ever(world):
    world.queue(cpu=4)
    world.job(pods=3, pod=needing(3))
    return "NEVER", "cpu", "4"


def full_cohort(world):
    world.queue(cpu=2, cohort="team")
    world.queue("other", cpu=2, cohort="team")
    started(world, "hog", queue="other", pod=needing(4))
    world.job(pod=needing(3))
    return "WAITING", world.name("team"), "job/hog"


def borrowing_limit(world):
    world.queue(cpu={"nominalQuota": 2, "borrowingLimit": 1}, cohort="team")
    world.queue("other", cpu=20, cohort="team")
    started(world, "first", pod=needing(2))
    world.job(pod=needing(2))
    return "WAITING", "borrowingLimit"


def strict_fifo_head(world):
    world.queue(cpu=4, queueingStrategy="StrictFIFO")
    world.priority_class("urgent", 10)
    started(world, "first", pod=needing(2))
    urgent = {PREFIX + "priority-class": world.name("urgent")}
    world.workload_of(world.job("head", pod=needing(4), labels=urgent))
    world.job()
    return "BLOCKED", "job/head", "StrictFIFO", "2 of 2"


def selector(world):
    world.flavor(nodeLabels={"example.com/zone": "east"})
    world.queue()
    world.job(pod=needing(1, nodeSelector={"example.com/zone": "west"}))
    return "NEVER", world.name("default")


def taint(world):
    world.flavor(nodeTaints=[{"key": "spot", "effect": "NoSchedule"}])
    world.queue()
    world.job()
    return "NEVER", "taint", "spot"


def fragmentation(world):
    Site(world, {"b/r0/n0": 8, "b/r0/n1": 8})
    started(world, "small0", pod=in_one(RACK, 2))
    world.job(pods=2, pod=in_one(RACK, 8))
    return "WAITING", "r0", "job/small0"


def admission_check(world):
    checked_queue(world, "budget")
    world.job()
    return "WAITING", world.name("budget")


def backoff(world):
    checked_queue(world, "budget")
    answer(world, world.workload_of(world.job()), "budget", "Retry", requeueAfterSeconds=3600)
    return "WAITING", "backoff"


def preempted(world):
    world.queue(cpu=1, preemption={"withinClusterQueue": "LowerPriority"})
    world.priority_class("urgent", 10)
    started(world, "job")
    started(world, "rush", labels={PREFIX + "priority-class": world.name("urgent")})
    return "WAITING", "preempted by job/rush"


def paused(world):
    world.queue()
    world.job(annotations={"pykueue/paused": "true"})
    return "PAUSED", "resume"


CAUSES = [
    running, finished, unknown_queue, unknown_priority_class, unknown_topology_level,
    stopped_queue, inactive_queue, resource_not_covered, too_big_ever, full_cohort,
    borrowing_limit, strict_fifo_head, selector, taint, fragmentation, admission_check,
    backoff, preempted, paused,
]  # fmt: skip


@pytest.mark.parametrize("cause", CAUSES)
def test_cause(world, user, cause):
    verdict, *phrases = cause(world)
    text = user.sees("why job/job", VERDICTS[verdict].exit_code, *phrases)
    assert text.startswith(verdict)


def test_every_kind_and_kubectls_spellings(world, user):
    world.queue(cpu=0)
    job = world.job()
    for make in (world.pytorchjob, world.deployment, world.statefulset, world.leaderworkerset):
        make()
    world.pod("solo")
    eventually(lambda: len(world.workloads()) == 7)  # the Deployment has one for each pod
    workload = world.workload_of(job)["metadata"]["name"]
    names = f"jobs.batch/job pytorchjob/train deploy/web sts/web lws/llm po/solo kwl/{workload}"
    answers = json.loads(user.sees(f"why {names} -o json", 7))["items"]
    assert [each["verdict"] for each in answers] == ["NEVER"] * 7
    user.sees("why", 0, "job/job:", "statefulset/web:")
    user.sees("why job/absent", 1, "There is no job/absent")
    user.sees("why configmap/job", 1, "does not queue ConfigMap")


def test_other_namespaces_jobs_are_named_only_to_those_who_may_list_them(world, user, admin):
    world.queue(cpu=1)
    elsewhere = World(world.cluster, world.manager)
    try:
        elsewhere.make("LocalQueue", "main", clusterQueue=world.name("main"))
        started(elsewhere, "secret")
        world.job()
        admin.sees("why job/job", 4, "job/secret")
        text = user.sees("why job/job -o yaml", 4, "verdict: WAITING")
        assert "secret" not in text
        user.sees(f"why job/secret -n {elsewhere.namespace}", 1, "kueue-batch-user-role")
    finally:
        elsewhere.close()
