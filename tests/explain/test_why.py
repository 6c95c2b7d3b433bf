"""Every cause that keeps a job from running, as its owner is told of it."""

import re

import pytest

from pykueue.api import names
from pykueue.api.kinds import RESOURCE_FLAVOR
from pykueue.api.settings import PodsReadySettings
from pykueue.api.times import format_time
from pykueue.engine.engine import Engine
from pykueue.explain import answer_why
from tests import builders as b
from tests.controllers.provisioning import harness as provisioning
from tests.engine.harness import Cluster

GPU, RACK = "nvidia.com/gpu", "example.com/rack"
REQUIRED = b.PREFIX + "podset-required-topology"
OWN_LOWER = {"withinClusterQueue": "LowerPriority"}


def ask(cluster, obj, may_name=lambda _: True):
    key = obj["metadata"]["namespace"], obj["metadata"]["name"]
    return answer_why(
        cluster.engine.explain_sources, cluster.kind_of(obj), key, cluster.now, may_name
    )


def text(answer):
    return "\n".join([f"{answer.verdict}: {answer.headline}", *answer.lines])


def job(name="job", cpu=1, priority=None, **fields):
    labels = {names.PRIORITY_CLASS_LABEL: priority} if priority else {}
    fields.setdefault("pod", b.template(cpu))
    return b.job(name, labels=labels | fields.pop("labels", {}), **fields)


def gang(name, pods, gpus, level=RACK, **spec):
    pod = b.template(requests={GPU: str(gpus)}, annotations={REQUIRED: level}, **spec)
    pod["spec"]["containers"][0]["resources"]["limits"] = {GPU: str(gpus)}
    return job(name, pods=pods, pod=pod)


def racks(cluster, **nodes):
    """Each node has 8 GPUs, and is given with its rack."""
    levels = [{"nodeLabel": RACK}, {"nodeLabel": names.HOSTNAME_LABEL}]
    cluster.create(b.obj(b.KUEUE, "Topology", "dc", spec={"levels": levels}))
    cluster.create(b.flavor("gpu", topologyName="dc", nodeLabels={"pool": "gpu"}))
    status = {"allocatable": {GPU: "8", "pods": "9"}}
    status["conditions"] = [{"type": "Ready", "status": "True"}]
    for name, rack in nodes.items():
        labels = {"pool": "gpu", RACK: rack, names.HOSTNAME_LABEL: name}
        cluster.create(b.obj("v1", "Node", name, labels=labels, status=status))
    cluster.queue(quotas={"gpu": {GPU: 32}})


def running(cluster):
    cluster.queue()
    return cluster.create(job(pods=2))


def finished(cluster):
    done = {"conditions": [{"type": "Complete", "status": "True"}]}
    return cluster.patch(running(cluster), {"status": done})


def paused(cluster):
    cluster.queue()
    return cluster.create(job(annotations={names.PAUSED_ANNOTATION: "true"}))


def deactivated(cluster):
    created = running(cluster)
    cluster.patch(cluster.workload_of(created), {"spec": {"active": False}})
    return created


def out_of_time(cluster):
    cluster.queue()
    created = cluster.create(job(labels={names.MAX_EXECUTION_TIME_LABEL: "60"}))
    cluster.wait(61)
    return stop(cluster, created)


def not_queued(cluster):
    return cluster.create(job(queue=None))


def unknown_queue(cluster):
    cluster.queue("research")
    return cluster.create(job(queue="reserch"))


def unknown_priority_class(cluster):
    cluster.queue()
    return cluster.create(b.priority_class("high", 9), job(priority="hihg"))


def unknown_level(cluster):
    racks(cluster, n0="r0")
    return cluster.create(gang("job", 1, 1, level="example.com/rak"))


def stopped_queue(cluster):
    cluster.queue(stopPolicy="Hold")
    return cluster.create(job())


def inactive_queue(cluster):
    return cluster.create(b.cluster_queue(), b.local_queue(), job())


def uncovered_resource(cluster):
    cluster.queue()
    return cluster.create(job(pod=b.template(requests={"memory": "1Gi"})))


def too_big(cluster):
    cluster.queue()
    cluster.queue("large", cpu=9)
    return cluster.create(job(cpu=2, pods=3))


def full_cohort(cluster):
    cluster.queue(cpu=2, cohortName="lab")
    cluster.queue("guests", cpu=2, cohortName="lab")
    cluster.create(job("guest", cpu=3, queue="guests"))
    return cluster.create(job(pods=2))


def borrowing_limit(cluster):
    cluster.queue(cpu={"nominalQuota": 1, "borrowingLimit": 2}, cohortName="lab")
    cluster.create(b.cluster_queue("lender", cpu=9, cohortName="lab"), job("first", cpu=3))
    return cluster.create(job())


def could_preempt(cluster):
    cluster.queue(preemption=OWN_LOWER)
    cluster.create(b.priority_class("high", 9), job("first", cpu=4, priority="high"))
    cluster.create(b.priority_class("top", 10))
    return cluster.create(job())


def strict_head(cluster):
    cluster.queue(queueingStrategy="StrictFIFO")
    cluster.create(job("first", cpu=2))
    cluster.create(job("head", cpu=3))
    cluster.wait(2)
    return cluster.create(job())


def blocking_its_queue(cluster):
    strict_head(cluster)
    return cluster.get(job("head"))


def preempting(cluster):
    cluster.queue(preemption=OWN_LOWER)
    cluster.create(job("low", cpu=4))
    return cluster.create(b.priority_class("high", 9), job(priority="high"))


def taint(cluster):
    cluster.create(b.flavor(nodeTaints=[{"key": "spot", "effect": "NoSchedule"}]))
    cluster.queue()
    return cluster.create(job())


def selector(cluster):
    cluster.create(b.flavor(nodeLabels={"pool": "a"}))
    cluster.queue()
    return cluster.create(job(pod=b.template(nodeSelector={"pool": "b"})))


def no_such_nodes(cluster):
    racks(cluster, n0="r0")
    return cluster.create(gang("job", 1, 1, nodeSelector={"disk": "ssd"}))


def fragmentation(cluster):
    racks(cluster, n0="r0", n1="r0", n2="r1")
    cluster.create(gang("small", 1, 2, nodeSelector={names.HOSTNAME_LABEL: "n0"}))
    return cluster.create(gang("job", 2, 8))


def admission_check(cluster):
    cluster.create(b.admission_check("budget"))
    cluster.queue(admissionChecksStrategy={"admissionChecks": [{"name": "budget"}]})
    return cluster.create(job())


def contradicting_flavors(cluster):
    cluster.create(*(b.flavor(zone, nodeLabels={"zone": zone}) for zone in ("east", "west")))
    groups = [b.resource_group(each) for each in ({"east": {"cpu": 1}}, {"west": {"memory": 1}})]
    cluster.queue(resourceGroups=groups)
    return cluster.create(b.job(pod=b.template(requests={"cpu": "1", "memory": "1"})))


def second_pass(cluster):
    racks(cluster, n0="r0")
    cluster.create(provisioning.config(), provisioning.check())
    strategy = {"admissionChecks": [{"name": "nodes"}]}
    cluster.patch(b.cluster_queue(), {"spec": {"admissionChecksStrategy": strategy}})
    created = cluster.create(gang("job", 2, 8))
    workload = cluster.workload_of(created)
    passed = [each | {"state": "Ready"} for each in workload["status"]["admissionChecks"]]
    cluster.patch(workload, {"status": {"admissionChecks": passed}})
    return created


def backoff(cluster):
    created = running(cluster)
    cluster.wait(1801)
    return stop(cluster, created)


def preempted(cluster):
    cluster.queue(preemption=OWN_LOWER)
    victim = cluster.create(job(cpu=4))
    cluster.create(b.priority_class("high", 9), job("urgent", priority="high"))
    return stop(cluster, victim)


def stop(cluster, suspended):
    """As the Job controller does."""
    status = {"conditions": [{"type": "Suspended", "status": "True"}], "startTime": None}
    return cluster.patch(suspended, {"status": status})


CAUSES = {
    running: ["RUNNING: ClusterQueue main admitted 2 pods on flavor default."],
    finished: ["FINISHED: Succeeded"],
    paused: ["PAUSED: by its annotation", "pykueue resume job/job"],
    deactivated: ["PAUSED: its Workload is deactivated.", '"active":true'],
    out_of_time: [
        "PAUSED: its Workload is deactivated due to exceeding the maximum execution time."
    ],
    not_queued: ["RUNNING: no queue holds it back"],
    unknown_queue: ["NEVER: namespace team has no LocalQueue reserch. Did you mean research?"],
    unknown_priority_class: ["NEVER: WorkloadPriorityClass hihg", "Did you mean high?"],
    unknown_level: ["NEVER:", "no level example.com/rak. Did you mean example.com/rack?"],
    stopped_queue: ["PAUSED: ClusterQueue main is inactive: it is stopped by the stopPolicy Hold."],
    inactive_queue: ["NEVER:", "missing ResourceFlavor(s): default"],
    uncovered_resource: ["NEVER: needs 1Gi memory, and ClusterQueue main has no quota for that"],
    too_big: [
        "NEVER: needs 3 x 2 cpu of flavor default, and its queue can never have more than 4",
        "It would start now with 2 of its 3 pods.",
        "It would start now in LocalQueue large.",
    ],
    full_cohort: [
        "WAITING: needs 2 x 1 cpu of flavor default, and its queue has only 1 free: "
        "Cohort lab has 4 in all",
        "In the way: job/guest, 3 cpu in ClusterQueue guests, which borrows.",
        "Position 1 of 1",
    ],
    borrowing_limit: [
        "WAITING: needs 1 cpu",
        "ClusterQueue main may borrow 2 at most (borrowingLimit)",
        "In the way: job/first, 3 cpu.",
    ],
    could_preempt: [
        "WAITING:",
        "It would start with priority class top, and preempt job/first (yours, ran 3s).",
    ],
    strict_head: ["BLOCKED: behind job/head", "StrictFIFO", "fit now by itself", "Position 2 of 2"],
    blocking_its_queue: ["WAITING: needs 3 cpu", "It holds up the 1 behind it"],
    preempting: ["WAITING: it has preempted job/low, and starts once those pods stop."],
    taint: ["NEVER:", "does not tolerate the taint spot of flavor default"],
    selector: ["NEVER:", "node selector or affinity", "have pool=a"],
    no_such_nodes: ["NEVER:", "no node of flavor gpu: each is outside the nodeSelector disk=ssd."],
    fragmentation: [
        f"WAITING: needs 2 x 8 {GPU} in one rack, and the roomiest rack has room for 1 of those",
        "Quota is fine: its queue has 30 unused.",
        f"rack r0   14 {GPU} free (6+8)   in the way: job/small, 2 on n0",
        "It would start now with podset-preferred-topology.",
    ],
    admission_check: ["WAITING: admission check budget is Pending", "example.com/check"],
    contradicting_flavors: [
        "NEVER: pod set main cannot use flavors east and west: their node labels contradict each "
        "other (zone=east and zone=west).",
        "a flavor of the same nodes",
    ],
    second_pass: ["WAITING: it waits for its nodes: ", "allows to fit only 1 out of 2"],
    backoff: ["WAITING: it is in a backoff that ends", "retry 1", "evicted (PodsReadyTimeout)"],
    preempted: ["WAITING: needs 4 cpu", "preempted by job/urgent, which comes first"],
}
# These have events of their own, or have no Workload.
WITHOUT_EVENT = running, finished, not_queued, unknown_priority_class


@pytest.mark.parametrize("cause", CAUSES, ids=lambda cause: cause.__name__)
def test_the_answer_names_the_cause_and_its_first_line_is_an_event_on_the_job(cause):
    cluster = Cluster()
    subject = cause(cluster)
    cluster.wait(3)
    answer = text(ask(cluster, subject))
    assert answer.startswith(CAUSES[cause][0])
    assert [part for part in CAUSES[cause] if part not in answer] == [], answer
    first_line = re.sub(r"in \w+ \((\S+Z)\)", r"at \1", answer.splitlines()[0])
    expected = [] if cause in WITHOUT_EVENT else [first_line]
    assert first_line_events(cluster, subject)[-1:] == expected


@pytest.mark.parametrize("cause", [strict_head, blocking_its_queue, full_cohort, fragmentation])
def test_a_replica_that_does_not_lead_gives_the_same_answer(cause):
    cluster = Cluster()
    subject = cause(cluster)
    from_leader, leader = ask(cluster, subject), cluster.engine
    cluster.engine = Engine(leader.settings)
    for kind in cluster.engine.kinds:
        for each in cluster.api.all(kind):
            cluster.engine.observe(kind, each)
    assert ask(cluster, subject) == from_leader


def first_line_events(cluster, subject):
    uid, reasons = subject["metadata"]["uid"], ("Waiting", "Blocked", "Never", "Paused")
    about = (each for each in cluster.api.events if each["involvedObject"]["uid"] == uid)
    return [each["message"] for each in about if each["reason"] in reasons]


def test_the_first_line_is_sent_once_for_each_change_and_not_again_after_a_restart():
    cluster = Cluster()
    subject = unknown_queue(cluster)
    cluster.wait(3)
    cluster.restart()
    cluster.wait(3)
    cluster.create(job("first", cpu=4, queue="research"))
    cluster.patch(subject, {"metadata": {"labels": {b.QUEUE: "research"}}})
    cluster.wait(3)
    cluster.create(job("other", queue="research"))
    cluster.wait(3)
    assert [each.split(":")[0] for each in first_line_events(cluster, subject)] == [
        "NEVER",
        "WAITING",
    ]


@pytest.mark.parametrize("cause", [preempted, out_of_time, paused])
def test_what_stopped_a_job_is_still_known_after_a_restart(cause):
    cluster = Cluster()
    subject = cause(cluster)
    before = ask(cluster, subject)
    cluster.restart()
    assert ask(cluster, subject) == before
    assert CAUSES[cause][-1] in text(before)


def test_a_hold_is_not_taken_for_a_pause_because_of_its_message():
    cluster = Cluster()
    workload = cluster.create(b.workload())
    message = f"Kept back by a controller that ignores {names.PAUSED_ANNOTATION}"
    on_hold = {"type": "QuotaReserved", "status": "False", "reason": "OnHold", "message": message}
    on_hold["lastTransitionTime"] = format_time(cluster.now)
    cluster.patch(workload, {"status": {"conditions": [on_hold]}})
    assert text(ask(cluster, workload)) == f"PAUSED: {message}."


@pytest.mark.parametrize(
    ("allowed", "named"), [(True, "job/secret in namespace rivals"), (False, "another namespace")]
)
def test_jobs_of_other_namespaces_are_named_only_to_those_who_may_list_them(allowed, named):
    cluster = Cluster()
    cluster.queue()
    theirs = [b.local_queue(), job("secret", cpu=4)]
    for each in theirs:
        each["metadata"]["namespace"] = "rivals"
    subject = cluster.create(b.namespace("rivals"), *theirs) and cluster.create(job())
    answer = text(ask(cluster, subject, lambda _: allowed))
    assert named in answer
    assert ("secret" in answer, "rivals" in answer) == (allowed, allowed)


def test_block_admission_names_the_job_that_is_not_ready():
    cluster = Cluster(pods_ready=PodsReadySettings(block_admission=True))
    cluster.queue()
    cluster.create(job("slow"))
    answer = text(ask(cluster, cluster.create(job())))
    assert answer.startswith("BLOCKED: the pods of job/slow are not ready")


def serving_object(api, kind, replicas, **spec):
    return b.queued(api, kind, "web", "main", replicas=replicas, **spec)


def test_of_several_workloads_the_one_that_waits_is_explained():
    cluster = Cluster()
    cluster.queue()
    group = {"size": 2, "workerTemplate": b.template()}
    api = "leaderworkerset.x-k8s.io/v1"
    subject = cluster.create(serving_object(api, "LeaderWorkerSet", 3, leaderWorkerTemplate=group))
    answer = text(ask(cluster, subject))
    assert answer.startswith("RUNNING: 4 of 6 pods admitted")
    assert "2 more: WAITING 0s: needs 2 x 1 cpu" in answer
    assert "It has 3 Workloads: 1 WAITING, 2 RUNNING." in answer


def test_a_statefulset_that_cannot_grow_runs_and_says_what_it_lacks():
    cluster = Cluster()
    cluster.queue()
    subject = cluster.create(serving_object("apps/v1", "StatefulSet", 3, template=b.template()))
    answer = text(ask(cluster, cluster.patch(subject, {"spec": {"replicas": 5}})))
    assert answer.startswith("RUNNING: ClusterQueue main admitted 3 of 5 pods")
    assert "2 more: NEVER 0s: needs 5 cpu of flavor default, counting the pods that run" in answer


def test_a_deployment_is_answered_through_its_pods():
    cluster = Cluster()
    cluster.queue(cpu=1)
    subject = cluster.create(serving_object("apps/v1", "Deployment", 2, template=b.template()))
    assert ask(cluster, subject).verdict == "WAITING"
    template = subject["spec"]["template"]
    owner = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "web-1a", "uid": "rs"}
    for name in "one", "two":
        pod = b.obj("v1", "Pod", name, b.NAMESPACE, spec=template["spec"])
        pod["metadata"] |= template["metadata"] | {
            "ownerReferences": [owner | {"controller": True}]
        }
        pod = cluster.create(pod)
    assert "1 WAITING, 1 RUNNING" in text(ask(cluster, subject))
    assert "In the way: pod/one, 1 cpu." in text(ask(cluster, pod))


def test_an_object_that_does_not_exist_has_no_answer():
    assert ask(Cluster(), job()) is None


def test_free_capacity_adds_up_by_domain():
    cluster = Cluster()
    fragmentation(cluster)
    report = cluster.engine.scheduler.capacity_report
    (flavor,) = cluster.engine.store.all(RESOURCE_FLAVOR)
    domains = {"/".join(d.values): d for d in report.capacity(flavor.meta.name, [GPU]).domains()}
    free = {path: domain.free[GPU] for path, domain in domains.items()}
    assert free == {"": 22, "r0": 14, "r0/n0": 6, "r0/n1": 8, "r1": 8, "r1/n2": 8}
    assert domains["r0"].total[GPU] == 16
