"""One remedy of each sort, followed with `kubectl` by the person that it names."""

import json
import subprocess

import pytest

from e2e.support.operations import RBAC
from e2e.support.topology import RACK, REQUIRED, Site
from e2e.support.waiting import eventually
from e2e.support.world import PREFIX, template
from pykueue.sandbox import tools

SPOT = {"key": "example.com/spot", "effect": "NoSchedule"}


def needing(cpu, annotations=None):
    return template({"cpu": str(cpu)}, annotations)


def started(world, name, **fields):
    return world.admitted(world.workload_of(world.job(name, **fields)))


# Each sort makes job/job wait, and returns a phrase of the remedy to follow.


def another_queue(world):
    world.queue("research")
    world.job(queue="reserach")
    return "in LocalQueue research"


def priority_class(world):
    world.queue(cpu=1, preemption={"withinClusterQueue": "LowerPriority"})
    world.priority_class("high", 10)
    started(world, "victim")
    world.job()
    return "with priority class"


def fewer_pods(world):
    world.queue(cpu=2)
    world.job(pods=3)
    return "with 2 of its 3 pods"


def preferred_topology(world):
    Site(world, {"b/r0/n0": 4, "b/r1/n1": 4})
    world.job(pods=2, pod=needing(4, {REQUIRED: RACK}))
    return "podset-preferred-topology"


def misspelt_level(world):
    Site(world, {"b/r0/n0": 4})
    world.job(pod=needing(1, {REQUIRED: "example.com/rakc"}))
    return f"with the level {RACK}"


def toleration(world):
    world.flavor(nodeTaints=[SPOT])
    world.queue()
    world.job()
    return "with a toleration"


def pause(world):
    world.queue(cpu=1)
    started(world, "victim")
    world.job()
    return "pykueue pause"


def delete_a_pod(world):
    world.queue(cpu=1)
    world.admitted(world.workload_of(world.pod("victim", labels={"job-name": "victim"})))
    world.job()
    return "kubectl delete"


def quota(world):
    world.queue(quotas={"default": {"cpu": "1500m", "memory": "1Gi"}})
    started(world, "first")
    world.job("ahead")
    eventually(lambda: len(world.workloads()) == 2)
    world.job()
    return "the nominalQuota"


def borrowing_limit(world):
    world.queue(cpu={"nominalQuota": 1, "borrowingLimit": 0}, cohort="lab")
    world.queue("lender", cohort="lab")
    world.job(pods=2)
    return "the borrowingLimit"


def lending_limit(world):
    world.queue(cpu=1, cohort="lab")
    world.queue("lender", cpu={"nominalQuota": 4, "lendingLimit": 0}, cohort="lab")
    world.job(pods=2)
    return "the lendingLimit"


def reclaim(world):
    world.queue(cpu=1, cohort="lab")
    world.queue("guests", cpu=0, cohort="lab")
    started(world, "victim", queue="guests")
    world.job()
    return "reclaimWithinCohort: Any"


def preemption_within_the_queue(world):
    world.queue(cpu=1)
    world.priority_class("high", 10)
    started(world, "victim")
    world.job(labels={PREFIX + "priority-class": world.name("high")})
    return "withinClusterQueue: LowerPriority"


def queueing_strategy(world):
    world.queue(cpu=1, queueingStrategy="StrictFIFO")
    world.priority_class("high", 10)
    world.workload_of(
        world.job("huge", pods=2, labels={PREFIX + "priority-class": world.name("high")})
    )
    world.job()
    return "BestEffortFIFO"


def stop_policy(world):
    world.flavor()
    world.queue(stopPolicy="Hold", active=False)
    world.job()
    return "stopPolicy: None"


SORTS = [
    another_queue, priority_class, fewer_pods, preferred_topology, misspelt_level, toleration,
    pause, delete_a_pod, quota, borrowing_limit, lending_limit, reclaim,
    preemption_within_the_queue, queueing_strategy, stop_policy,
]  # fmt: skip
WITH_A_VICTIM = priority_class, pause, delete_a_pod, reclaim, preemption_within_the_queue


def may_edit(world, person):
    """Give someone the role `edit` in the namespace, which has the rights to pods."""
    subject = {"kind": "ServiceAccount", "name": person.name, "namespace": world.namespace}
    role = {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "edit"}
    binding = world.build("RoleBinding", "edit", api=RBAC)
    world.create(binding | {"roleRef": role, "subjects": [subject]})


@pytest.mark.parametrize("sort", SORTS)
def test_the_job_runs_after_its_remedy(world, user, admin, sort):
    may_edit(world, user)
    phrase = sort(world)

    def offered():
        remedies = json.loads(user.run("why", "job/job", "-o", "json").stdout)["remedies"]
        return next((each for each in remedies if phrase in each["text"]), None)

    remedy = eventually(offered, 45)
    victims = ["victim"] * (sort in WITH_A_VICTIM)
    kubeconfig = {"owner": user, "admin": admin}[remedy["by"]].kubeconfig
    for change in remedy["changes"]:
        namespace = ["-n", change["namespace"]] if "namespace" in change else []
        patch = ["patch", "--type=merge", "-p", json.dumps(change.get("patch"))]
        words = ["delete"] if change.get("delete") else patch
        kubectl = [tools.control_plane()["kubectl"], f"--kubeconfig={kubeconfig}"]
        subprocess.run([*kubectl, *words, change["kind"], change["name"], *namespace], check=True)
    user.sees("why job/job", 0, "RUNNING")
    eventually(lambda: world.running("job-name=job"))
    assert [each["object"].partition("/")[2] for each in remedy["victims"]] == victims
    assert not world.running("job-name=victim")
