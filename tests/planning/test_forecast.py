"""What `plan` predicts, warns of and refuses, and that a cluster then does as predicted."""

import random

import pytest

from pykueue.api.kinds import WORKLOAD
from pykueue.api.objects import merged
from pykueue.planning.cluster_copy import ClusterCopy
from pykueue.planning.cluster_files import PlanningError
from pykueue.planning.forecast import forecast
from tests import builders as b
from tests.engine.harness import Cluster
from tests.planning.helpers import (
    acknowledge_stops,
    dump,
    plan,
    running,
    snapshot,
    state_of,
    summary,
)

KUEUE = "kueue.x-k8s.io/"
PREEMPTS = {"preemption": {"withinClusterQueue": "LowerPriority", "reclaimWithinCohort": "Any"}}
HIGH = {KUEUE + "priority-class": "high"}
QUEUE = [b.flavor(), b.cluster_queue(**PREEMPTS), b.local_queue(), b.priority_class("high", 9)]
BUSY = [*QUEUE, b.job("a", pods=3), b.job("b", pods=3)]
SHARED = [
    *QUEUE,
    b.cluster_queue(cohortName="all", **PREEMPTS),
    b.cluster_queue("other", cohortName="all"),
    b.local_queue("other"),
]


def serving_object(kind, replicas, cpu=1):
    spec = {"replicas": replicas, "selector": {"matchLabels": {"a": "b"}}}
    return b.queued("apps/v1", kind, "web", "main", **spec, template=b.template(cpu, {"a": "b"}))


def older(obj, **spec):
    return merged(obj, {"apiVersion": KUEUE + "v1beta1", "spec": spec})


URGENT = b.job("urgent", pods=4, labels=HIGH)
CASES = {
    "nothing changes": (BUSY, BUSY, {}),
    "more quota": (BUSY, [b.cluster_queue(cpu=6)], {"starts": ["job/b"]}),
    "less quota evicts nothing": (BUSY, [b.cluster_queue(cpu=2)], {"strands": ["job/b"]}),
    "a drain": (
        BUSY,
        [b.cluster_queue(stopPolicy="HoldAndDrain")],
        {"evicts": ["job/a"]},
    ),
    "a typo in a flavor": (
        BUSY,
        [b.cluster_queue(quotas={"defualt": {"cpu": 4}})],
        {"strands": ["job/b"]},
    ),
    "a field that the file no longer has": (
        [*BUSY, b.cluster_queue(cpu=6, stopPolicy="Hold")],
        [b.cluster_queue(cpu=6)],
        {"starts": ["job/b"]},
    ),
    "new jobs": (
        BUSY,
        [b.job("small"), b.job("later", pods=2), b.job("huge", pods=5), b.job("lost", "mian")],
        {"starts": ["job/small"], "strands": ["job/huge", "job/lost"], "waits": ["job/later"]},
    ),
    "an unknown priority class": (
        QUEUE,
        [b.job(labels={KUEUE + "priority-class": "hihg"})],
        {"strands": ["job/job"]},
    ),
    "preemption": (BUSY, [URGENT], {"starts": ["job/urgent"], "evicts": ["job/a"]}),
    **{
        f"preemption of {name}": (
            [*QUEUE, victim],
            [URGENT],
            {"starts": ["job/urgent"], "evicts": [name]} | more,
        )
        for name, victim, more in [
            ("workload/w", b.workload(), {}),
            ("pytorchjob/train", b.pytorchjob(), {}),
            ("statefulset/web", serving_object("StatefulSet", 2), {}),
            ("deployment/web", serving_object("Deployment", 1), {"waits": ["deployment/web"]}),
            ("pod/p", b.queued("v1", "Pod", "p", "main", **b.template()["spec"]), {}),
        ]
    },
    "a pause": (
        BUSY,
        [b.job("a", pods=3, annotations={"pykueue/paused": "true"})],
        {"starts": ["job/b"], "evicts": ["job/a"]},
    ),
    "a StatefulSet grows": (
        [*QUEUE, serving_object("StatefulSet", 1)],
        [serving_object("StatefulSet", 3)],
        {"starts": ["statefulset/web"]},
    ),
    "a Deployment grows": (
        [*QUEUE, serving_object("Deployment", 3)],
        [serving_object("Deployment", 5)],
        {"starts": ["deployment/web"], "waits": ["deployment/web"]},
    ),
    "a new borrower": (
        SHARED,
        [b.job("a", pods=4), b.job("b", pods=1)],
        {"starts": ["job/a", "job/b"], "borrows": ["job/b"]},
    ),
    "a cut makes a borrower": (
        [*SHARED, b.job("a", pods=2), b.job("b", pods=2)],
        [older(b.cluster_queue(cpu=2), cohort="all")],
        {"borrows": ["job/b"]},
    ),
}


@pytest.mark.parametrize(("before", "changes", "expected"), CASES.values(), ids=CASES)
def test_effects(before, changes, expected):
    assert summary(plan(before, *changes)) == expected


def test_an_eviction_names_the_preemptor():
    [eviction] = plan(BUSY, URGENT).to_obj()["evicts"]
    assert eviction == {
        "namespace": b.NAMESPACE,
        "object": "job/a",
        "clusterQueue": "main",
        "reason": "preempted by job/urgent",
    }


NODE = b.obj("v1", "Node", "n", status={"allocatable": {"cpu": "6"}})
WARNINGS = {
    "adds up to 8, but its nodes have 6": ([*QUEUE, NODE], b.cluster_queue("other")),
    "cohort taem has only ClusterQueue main": (QUEUE, b.cluster_queue(cohortName="taem")),
    "has 3 cpu of flavor default in use, above its 2": (BUSY, b.cluster_queue(cpu=2)),
    "ClusterQueue main is inactive": ([], b.cluster_queue()),
    "give it a namespaceSelector": (QUEUE, b.cluster_queue("other", namespaceSelector=None)),
    "Did you mean nodeSelector?": (QUEUE, b.job(pod=b.template(nodeSelecter={}))),
    "job/job: no queue holds it back": (QUEUE, b.job(queue=None)),
    "1 Service": (QUEUE, b.obj("v1", "Service", "web")),
}


@pytest.mark.parametrize("phrase", WARNINGS)
def test_warnings(phrase):
    before, change = WARNINGS[phrase]
    assert [phrase in warning for warning in plan(before, change).warnings] == [True]


def test_old_warnings_about_other_objects_are_not_repeated():
    assert plan([*QUEUE, b.cluster_queue("other", cohortName="alone")], b.job()).warnings == []


REFUSALS = {
    "spec.cohort: unknown field": b.cluster_queue(cohort="all"),
    "nominalQuota: -1 must be greater": b.cluster_queue(cpu=-1),
    "is not a quantity": b.cluster_queue(cpu="4 cores"),
    "spec.clusterQueue: field is immutable": b.local_queue(target="other"),
    "spec.preemption: reclaimWithinCohort=Never and borrowWithinCohort": b.cluster_queue(
        preemption={"borrowWithinCohort": {"policy": "LowerPriority"}}
    ),
    "Did you mean ClusterQueue?": b.cluster_queue() | {"kind": "Clusterqueue"},
    "'v1alpha1' is not served": b.flavor("new") | {"apiVersion": KUEUE + "v1alpha1"},
    "template.spec.nodeSelector[spot]: must be text": b.job(
        pod=b.template(nodeSelector={"spot": True})
    ),
    "metadata.labels[team]: must be text": b.job(labels={"team": 1}),
    "spec.template: is required": merged(b.job(), {"spec": {"template": None}}),
    "metadata.namespace: 'My team'": merged(b.job(), {"metadata": {"namespace": "My team"}}),
    "has no metadata.name": b.job() | {"metadata": {}},
    "spec.parallelism": b.job(pods="2"),
}


@pytest.mark.parametrize("phrase", REFUSALS)
def test_what_apply_would_refuse_is_an_error_that_names_the_file(phrase):
    with pytest.raises(PlanningError, match=r"^file: ") as error:
        plan(QUEUE, REFUSALS[phrase])
    assert phrase in str(error.value)


def test_a_dump_without_the_jobs_still_counts_and_names_them():
    cluster = Cluster()
    cluster.create(*QUEUE, b.job("a", pods=2), serving_object("StatefulSet", 2), b.job("b", pods=3))
    ours = [obj for obj in dump(cluster) if obj["apiVersion"].startswith(KUEUE)]
    found = summary(plan(ours, URGENT))
    assert found == {"starts": ["job/urgent"], "evicts": ["job/a", "statefulset/web"]}


def test_the_lifecycle_releases_the_quota_of_a_workload_whose_job_is_not_in_the_files():
    cluster = Cluster()
    cluster.create(*QUEUE, b.job("a", pods=2))
    cluster.wait(60)
    kueue_objects = [obj for obj in dump(cluster) if obj["apiVersion"].startswith(KUEUE)]
    files = state_of(*kueue_objects)
    files.taken_at = cluster.now
    copy = ClusterCopy(files, cluster.now)
    forecast(copy, state_of(URGENT).items)
    [victim] = (w for w in copy.engine.store.all(WORKLOAD) if w.job_name == "job/a")
    assert victim.is_queued
    assert victim.past_execution_seconds == 60  # only the lifecycle's release counts this


def random_queue(rng, name):
    return b.cluster_queue(
        name,
        rng.randint(0, 6),
        cohortName=rng.choice(["all", "all", "other"]),
        queueingStrategy=rng.choice(["StrictFIFO", "BestEffortFIFO", "BestEffortFIFO"]),
        stopPolicy=rng.choice([*["None"] * 7, "HoldAndDrain"]),
        preemption=PREEMPTS["preemption"],
    )


def random_job(rng, name):
    return b.job(name, rng.choice("abc"), rng.randint(1, 6), labels=rng.choice([None, HIGH]))


def apply(cluster, obj):
    cluster.patch(obj, obj) if cluster.get(obj) else cluster.create(obj)
    acknowledge_stops(cluster)


def finish(cluster, names):
    for name in names:
        done = {"status": {"conditions": [{"type": "Complete", "status": "True"}]}}
        cluster.patch(b.job(name.removeprefix("job/")), done)
    acknowledge_stops(cluster)


@pytest.mark.parametrize("seed", range(16))
def test_what_is_predicted_then_happens(seed):
    rng, cluster = random.Random(seed), Cluster()
    cluster.create(b.flavor(), b.priority_class("high", 9), *map(b.local_queue, "abc"))
    for obj in [random_queue(rng, n) for n in "abc"] + [random_job(rng, f"j{n}") for n in range(6)]:
        apply(cluster, obj)
        cluster.wait(1)
    changes = [random_queue(rng, rng.choice("abc")), *(random_job(rng, f"n{n}") for n in range(2))]
    found = plan(snapshot(cluster), *changes)
    predicted = {name: {each.job for each in e} for name, e in found.effects().items()}

    before = running(cluster)
    for obj in changes:
        apply(cluster, obj)
    after = running(cluster)
    kept = {n for n in before.keys() & after.keys() if before[n].evictions == after[n].evictions}
    assert predicted["starts"] == after.keys() - kept
    assert predicted["evicts"] == before.keys() - kept
    for effect in found.borrows:
        [usage] = cluster.get(b.cluster_queue(effect.cluster_queue))["status"]["flavorsReservation"]
        assert usage["resources"][0]["borrowed"] != "0"

    ever = set()
    while now := running(cluster):
        ever |= now.keys()
        finish(cluster, now)
    assert not predicted["strands"] & ever


def ray_cluster(cpu):
    head = {"template": b.template(cpu)}
    return b.queued("ray.io/v1", "RayCluster", "ray", "main", headGroupSpec=head)


@pytest.mark.parametrize(
    "change",
    [
        merged(ray_cluster(3), {"metadata": {"annotations": {"pykueue/paused": "true"}}}),
        ray_cluster(1),
    ],
    ids=["paused", "made smaller"],
)
def test_a_kind_that_shows_a_stop_in_its_own_way_releases_its_quota(change):
    effects = plan([*QUEUE, ray_cluster(3), b.job("next", pods=3)], change).effects()
    assert [each.job for each in effects["evicts"]] == ["raycluster/ray"]
    assert "job/next" in [each.job for each in effects["starts"]]
