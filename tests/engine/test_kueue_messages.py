"""The words that Kueue's clients match on. They are spelt out here, so that no edit goes unseen."""

import re
from pathlib import Path

import pytest

from pykueue.api import kueue_messages
from pykueue.api.objects import dig, merged
from pykueue.api.settings import PodsReadySettings
from tests import builders as b
from tests.controllers.devices import device_cluster as devices
from tests.controllers.provisioning import harness as provisioning
from tests.engine.harness import Cluster
from tests.engine.test_other_webhooks import DOWN, ClusterWithWebhooks

NO_FLAVORS = "couldn't assign flavors to pod set main: "
OWN_LOWER = {"withinClusterQueue": "LowerPriority"}
TAINTED = b.flavor(nodeTaints=[{"key": "spot", "effect": "NoSchedule"}])
SPOT = b.flavor(nodeLabels={"pool": "spot"})


def message(cluster, obj, kind="QuotaReserved"):
    conditions = dig(cluster.get(obj), "status", "conditions")
    return next(each["message"] for each in conditions if each["type"] == kind)


def notes(cluster, obj, reason):
    about = (e for e in cluster.api.events if e["involvedObject"]["uid"] == obj["metadata"]["uid"])
    return [each["message"] for each in about if each["reason"] == reason]


def with_pod(**pod):
    return b.workload(podSets=[{"name": "main", "count": 1, "template": b.template(**pod)}])


def limit_range(**bound):
    limits = [{"type": "Container"} | {side: {"cpu": cpu} for side, cpu in bound.items()}]
    return b.obj("v1", "LimitRange", "range", b.NAMESPACE, spec={"limits": limits})


def queues(flavor=None, **spec):
    return [flavor or b.flavor(), b.local_queue(), b.cluster_queue(**spec)]


def above_its_limit():
    resources = {"requests": {"cpu": "2"}, "limits": {"cpu": "1"}}
    return with_pod(containers=[{"name": "main", "image": "sleep:1", "resources": resources}])


WAITS = {
    "LocalQueue main doesn't exist": [b.workload()],
    "LocalQueue main is inactive": [b.local_queue(stopPolicy="Hold"), b.workload()],
    "ClusterQueue main doesn't exist": [b.local_queue(), b.workload()],
    "ClusterQueue main is inactive": [*queues(stopPolicy="Hold"), b.workload()],
    "workload namespace doesn't match ClusterQueue selector": [
        *queues(namespaceSelector={"matchLabels": {"a": "b"}}),
        b.workload(),
    ],
    "resources validation failed:": [*queues(), above_its_limit()],
    "requests must not exceed its limits": [*queues(), above_its_limit()],
    "resources didn't satisfy LimitRange constraints:": [
        *queues(),
        limit_range(min="2"),
        b.workload(),
    ],
    "requests must not be below the limitRange min": [*queues(), limit_range(min="2"), with_pod()],
    "requests must not be above the limitRange max": [
        *queues(),
        limit_range(max="1"),
        with_pod(cpu=2),
    ],
    NO_FLAVORS + "resource memory unavailable in ClusterQueue": [
        *queues(),
        with_pod(requests={"memory": "1"}),
    ],
    NO_FLAVORS + "untolerated taint spot in flavor default": [*queues(TAINTED), b.workload()],
    NO_FLAVORS + "flavor default doesn't match node affinity": [
        *queues(SPOT),
        with_pod(nodeSelector={"pool": "own"}),
    ],
    "pod set second: insufficient quota for cpu in flavor default, previously considered podsets "
    "requests (3) + current podset request (2) > maximum capacity (4)": [
        *queues(),
        b.workload(
            podSets=[
                {"name": "first", "count": 3, "template": b.template()},
                {"name": "second", "count": 2, "template": b.template()},
            ]
        ),
    ],
    NO_FLAVORS + "insufficient unused quota for cpu in flavor default, 2 more needed": [
        *queues(),
        b.workload("first", cpu=3),
        b.workload(cpu=3),
    ],
}


@pytest.mark.parametrize(("fragment", "objects"), WAITS.items(), ids=range(len(WAITS)))
def test_a_pending_reason_is_known_by_its_message(fragment, objects):
    cluster = Cluster()
    *_, waiting = (cluster.create(each) for each in objects)
    assert fragment in message(cluster, waiting)
    assert fragment in notes(cluster, waiting, "Pending")[-1]


def test_a_wait_for_the_pods_of_others():
    cluster = Cluster(pods_ready=PodsReadySettings(block_admission=True))
    cluster.create(*queues(), b.workload("unready"))
    said = message(cluster, cluster.create(b.workload()))
    assert said == "waiting for all admitted workloads to be in PodsReady condition"


def test_a_figure_that_moves_with_usage_costs_no_write_but_a_new_request_does():
    cluster = Cluster()
    cluster.create(*queues(preemption=OWN_LOWER))
    first, *_ = [cluster.create(b.workload(f"small-{n}")) for n in range(4)]
    waiting = cluster.create(b.workload(cpu=3))
    cluster.delete(first)
    cluster.patch(b.cluster_queue(), {"spec": {"queueingStrategy": "StrictFIFO"}})
    assert cluster.get(waiting) == waiting
    cluster.patch(waiting, {"spec": b.workload(cpu=2)["spec"]})
    assert "1 more needed when checked, for a request of 2" in message(cluster, waiting)


def test_a_preemptor_counts_its_victims_and_has_an_event_for_each():
    cluster = Cluster()
    cluster.create(*queues(preemption=OWN_LOWER))
    victims = [cluster.create(b.workload(name, cpu=2, priority=1)) for name in ("a", "b")]
    urgent = cluster.create(b.workload(cpu=4, priority=2))
    said = message(cluster, urgent)
    assert said.startswith(NO_FLAVORS + "insufficient unused quota for cpu in flavor default")
    assert said.endswith(". Pending the preemption of 2 workload(s)")
    priorities = (
        "preemptor effective priority: 2 (base: 2, boost: 0); "
        "preemptee effective priority: 1 (base: 1, boost: 0)"
    )
    assert sorted(notes(cluster, urgent, "PreemptedWorkload")) == [
        f"Preempted workload team/{meta['name']} (UID: {meta['uid']}) in ClusterQueue main; "
        + priorities
        for meta in (each["metadata"] for each in victims)
    ]
    evicted = message(cluster, victims[0], "Evicted")
    assert "JobUID: UNKNOWN) due to prioritization in the ClusterQueue;" in evicted
    assert notes(cluster, victims[0], "Preempted") == [f"{evicted}; {priorities}"]


def test_a_preemptor_says_so_for_as_long_as_an_eviction_is_refused():
    cluster = ClusterWithWebhooks()
    cluster.create(*queues(preemption=OWN_LOWER), b.workload("victim", cpu=4))
    cluster.webhook = lambda write: DOWN if write.key[1] == "victim" else write
    urgent = cluster.create(b.workload(priority=1))
    cluster.wait(5)
    assert message(cluster, urgent).endswith(". Preempting 1 workload(s) failed, will retry.")
    assert notes(cluster, urgent, "PreemptedWorkload") == []
    cluster.webhook = lambda write: write
    cluster.wait(60)
    assert message(cluster, urgent).endswith(". Pending the preemption of 1 workload(s)")
    assert len(notes(cluster, urgent, "PreemptedWorkload")) == 1


def test_a_victim_is_told_the_preemptors_job_and_both_paths():
    cluster = Cluster()
    cluster.create(b.obj(b.KUEUE, "Cohort", "left", spec={"parentName": "root"}))
    cluster.queue(cohortName="left", preemption={"reclaimWithinCohort": "Any"})
    cluster.queue("other", cpu=0, cohortName="root")
    victim = cluster.create(b.workload(queue="other", cpu=4))
    job = cluster.create(b.job())
    uid, job_uid = (each["metadata"]["uid"] for each in (cluster.workload_of(job), job))
    for condition in ("Evicted", "Preempted"):
        assert message(cluster, victim, condition) == (
            f"Preempted to accommodate a workload (UID: {uid}, JobUID: {job_uid}) due to "
            "reclamation within the cohort; preemptor path: /root/left/main; "
            "preemptee path: /root/other"
        )


CHECKED = {"admissionChecksStrategy": {"admissionChecks": [{"name": "a"}, {"name": "b"}]}}
IDLE_CHECK = b.admission_check("a") | {"status": {}}
CLOSED_QUEUES = {
    "Can't admit new workloads: is stopped": queues(stopPolicy="Hold"),
    "Can't admit new workloads: references missing ResourceFlavor(s): default.": queues()[1:],
    "Can't admit new workloads: references missing AdmissionCheck(s): a,b.": queues(**CHECKED),
    "references inactive AdmissionCheck(s): a.": [IDLE_CHECK, *queues(**CHECKED)],
    'Can\'t admit new workloads: there is no Topology "t" for TAS flavor "default".': queues(
        b.flavor(topologyName="t", nodeLabels={"a": "b"})
    ),
}


@pytest.mark.parametrize(("fragment", "objects"), CLOSED_QUEUES.items(), ids=range(5))
def test_an_inactive_queue_is_known_by_its_message(fragment, objects):
    cluster = Cluster()
    assert fragment in message(cluster, cluster.create(*objects), "Active")
    local = message(cluster, b.local_queue(), "Active")
    assert local.startswith("Can't submit new workloads to clusterQueue")


def test_a_check_keeps_its_delay_after_the_reset_and_it_delays_only_once():
    cluster = Cluster()
    strategy = {"admissionChecks": [{"name": "a"}]}
    cluster.create(b.admission_check("a"), *queues(admissionChecksStrategy=strategy))
    workload = cluster.workload_of(cluster.create(b.job()))

    def answer(**fields):
        (check,) = cluster.get(workload)["status"]["admissionChecks"]
        cluster.patch(workload, {"status": {"admissionChecks": [check | fields]}})

    answer(state="Retry", requeueAfterSeconds=30)
    (check,) = cluster.record(workload).checks
    assert (check.state, check.retries, check.requeue_after) == ("Pending", 1, 30)
    cluster.wait(29)
    assert not cluster.record(workload).has_quota_reservation
    cluster.wait(1)
    answer(state="Ready")
    for active in (False, True):
        cluster.patch(workload, {"spec": {"active": active}})
    assert cluster.record(workload).requeue_at is None


UNCHARGED_DEVICES = {
    "is not mapped": devices.want(of="other"),
    "insufficient matching devices for CEL selector": devices.want(model="rare"),
    "AllocationMode 'All' is not supported": devices.want(allocationMode="All"),
    "AdminAccess is not supported": devices.want(adminAccess=True),
    "FirstAvailable device selection is not supported": {
        "firstAvailable": [{"name": "a", "deviceClassName": devices.GPUS}]
    },
}


@pytest.mark.parametrize(("fragment", "wanted"), UNCHARGED_DEVICES.items(), ids=range(5))
def test_devices_that_cannot_be_charged_are_known_by_the_message(fragment, wanted):
    cluster = devices.DeviceCluster()
    cluster.create(*queues(), devices.device_class(), devices.claim_template(wanted))
    assert fragment in message(cluster, cluster.create(with_pod(resourceClaims=devices.entries())))


BAD_PARAMETERS = {
    "missing parameters reference": None,
    "bad parameters reference": {"kind": "ConfigMap"},
    'provisioningrequestconfigs.kueue.x-k8s.io "nodes" not found': {},
}


@pytest.mark.parametrize(("fragment", "change"), BAD_PARAMETERS.items(), ids=range(3))
def test_a_check_without_its_config_is_known_by_its_message(fragment, change):
    cluster, check = Cluster(), merged(provisioning.check(), {"spec": {"parameters": change}})
    assert fragment in message(cluster, cluster.create(check, webhooks=False), "Active")


def test_the_docs_list_every_fragment():
    docs = (Path(__file__).parents[2] / "docs/api.md").read_text()
    texts = [v for k, v in vars(kueue_messages).items() if k.isupper() and isinstance(v, str)]
    texts += kueue_messages.PREEMPTION_CAUSES.values()
    pieces = {piece.strip() for text in texts for piece in re.split(r"\{\w+\}", text)}
    assert [piece for piece in sorted(pieces) if piece not in docs] == []
