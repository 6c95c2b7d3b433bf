"""Which request and which template count: names, earlier reservations, and what Kueue has left."""

import hashlib

import pytest

from pykueue.api.kinds import WORKLOAD
from pykueue.api.provisioning import POD_TEMPLATE, PROVISIONING_REQUEST
from pykueue.api.syntax import dns_subdomain_fault
from pykueue.api.times import format_time
from pykueue.controllers.provisioning.naming import SECONDS_TO_AWAIT_DELETION
from tests import builders as b
from tests.controllers.provisioning.harness import (
    CLASS,
    CONSUMES,
    MANAGED,
    REQUEST_API,
    Autoscaled,
    check,
    checks,
    controlled,
    name_of,
    pod_set,
    uid,
)

KEEPING = {"disabled_gates": frozenset({"CleanupProvisioningRequestsOnEviction"})}
FINISHED = {"type": "Finished", "status": "True", "reason": "Succeeded"}


def bare_request(name, labels=None, **spec):
    return b.obj(REQUEST_API, "ProvisioningRequest", name, b.NAMESPACE, labels, spec=spec)


def bare_template(name, labels=None, **spec):
    return b.obj("v1", "PodTemplate", name, b.NAMESPACE, labels, template=b.template(**spec))


# Names


@pytest.mark.parametrize(
    "name", ["w" * 236, "w" * 253, "w" * 246 + ".w", "w" * 242 + ".w"], ids=len
)
def test_long_names_are_shortened_to_valid_ones_and_the_request_stays(name):
    cluster = Autoscaled()
    workload = cluster.create(b.workload(name))
    made = [*cluster.open_requests(), *cluster.templates()]
    assert [dns_subdomain_fault(name_of(each)) for each in made] == [None, None]
    assert cluster.writes_after_restart() == []
    cluster.provide(workload)
    assert cluster.is_admitted(workload)


def test_a_name_is_shortened_as_kueue_does_it():
    cluster = Autoscaled()
    cluster.create(b.workload("w" * 236))
    whole = f"ppt-{'w' * 236}-nodes-1-main"
    digits = hashlib.sha1(whole.encode()).hexdigest()[:5]
    assert name_of(cluster.templates()[0]) == f"{whole[:247]}-{digits}"


@pytest.mark.parametrize("at_once", [False, True])
def test_two_workloads_whose_names_join_to_the_same_each_get_their_own_request(at_once):
    cluster = Autoscaled()
    cluster.create(check("b-nodes", "nodes"))
    cluster.queue("other", **checks("b-nodes"))
    cluster.create(b.workload("a-b", cpu=1), settle=not at_once)
    second, first = cluster.create(b.workload("a", "other", cpu=2)), cluster.get(b.workload("a-b"))
    for workload, cpu in ((first, "1"), (second, "2")):
        [(template, _)] = cluster.asked_for(cluster.request_of(workload))
        assert template["spec"]["containers"][0]["resources"]["requests"] == {"cpu": cpu}
    cluster.provide(first)
    assert cluster.is_admitted(first) and not cluster.is_admitted(second)
    cluster.patch(first, {"status": {"conditions": [FINISHED]}})
    assert cluster.writes_after_restart() == []
    cluster.provide(second)
    assert cluster.is_admitted(second)


def test_the_templates_of_two_checks_may_join_to_the_same_name():
    cluster = Autoscaled(checks("nodes", "nodes-1"))
    sets = [pod_set("1-main", cpu=1), pod_set("main", cpu=2)]
    cluster.create(check("nodes-1", "nodes"), b.workload(podSets=sets))
    first, second = map(cluster.asked_for, cluster.open_requests())
    assert first == second and len(cluster.templates()) == 4


def test_someone_elses_objects_are_neither_used_nor_touched():
    cluster = Autoscaled()
    theirs = [
        cluster.say(cluster.create(bare_request("w-nodes-1")), Provisioned=True),
        cluster.create(bare_template("ppt-x-nodes-1-main", MANAGED, cpu=64)),
    ]
    workloads = [cluster.create(b.workload(name)) for name in "wx"]
    for workload in workloads:
        assert not cluster.is_admitted(workload)
        [(template, _)] = cluster.asked_for(cluster.provide(workload))
        assert template["spec"]["containers"][0]["resources"]["requests"] == {"cpu": "1"}
        assert cluster.is_admitted(workload)
    assert list(map(cluster.get, theirs)) == theirs


def test_the_check_says_so_while_both_names_are_taken():
    cluster = Autoscaled()
    usual = cluster.create(bare_request("w-nodes-1"))
    workload = cluster.create(b.workload())
    other = cluster.request_of(workload)
    cluster.patch(other, {"metadata": {"ownerReferences": None}})
    assert f"w-nodes-1 and {name_of(other)} exist already" in cluster.entry(workload).message
    cluster.delete(usual)
    cluster.wait(61)
    assert name_of(cluster.request_of(workload)) == "w-nodes-1"


def test_a_request_of_an_earlier_workload_of_the_same_name_is_replaced():
    cluster = Autoscaled()
    earlier = cluster.create(b.workload())
    old = cluster.provide(earlier)
    cluster.delete(earlier)
    workload = cluster.create(b.workload())
    assert not cluster.is_admitted(workload)
    assert [name_of(each) for each in cluster.open_requests()] == [name_of(old)]
    assert uid(cluster.request_of(workload)) != uid(old)


def test_of_other_peoples_objects_only_names_are_kept():
    large = {f"example.com/{n}": "x" * 60 for n in range(50)}
    request = bare_request("r", large, parameters=large) | {"status": {"conditions": [FINISHED]}}
    template = bare_template("t", large, annotations=large, nodeSelector=large)
    for kind, obj in ((PROVISIONING_REQUEST, request), (POD_TEMPLATE, template)):
        assert "xxx" not in repr(kind.parse(obj))
    assert "sleep" not in repr(POD_TEMPLATE.parse(bare_template("t", MANAGED)))


# Earlier reservations


@pytest.mark.parametrize("settings", [{}, KEEPING], ids=["cleaned up", "kept"])
@pytest.mark.parametrize("lagging", [(), (PROVISIONING_REQUEST, POD_TEMPLATE)], ids=["", "lagging"])
def test_a_request_from_before_an_eviction_in_the_same_second_does_not_count(settings, lagging):
    cluster = Autoscaled(settings=settings)
    workload = cluster.create(b.workload())
    old, [old_template] = cluster.provide(workload), cluster.templates()
    reserved_at = cluster.record(workload).true_since("QuotaReserved")
    cluster.settle = lambda settle=cluster.settle: settle(patience=0)
    with cluster.lagging(*lagging):
        cluster.requeue(workload)
    assert cluster.record(workload).true_since("QuotaReserved") == reserved_at
    assert uid(cluster.request_of(workload)) != uid(old) and not cluster.is_admitted(workload)
    assert uid(old_template) not in map(uid, cluster.templates())


def test_with_the_gate_off_a_request_stays_after_an_eviction_but_not_after_the_end():
    cluster = Autoscaled(settings=KEEPING)
    workload = cluster.create(b.workload())
    request = cluster.provide(workload)
    cluster.patch(workload, {"spec": {"active": False}})
    cluster.release(workload)
    assert cluster.open_requests() == [request]
    cluster.patch(workload, {"status": {"conditions": [FINISHED]}})
    assert not cluster.open_requests()


def test_with_the_gate_off_a_failed_request_stays_through_the_pause():
    cluster = Autoscaled(settings=KEEPING)
    workload = cluster.workload_of(cluster.create(b.job()))
    failed = cluster.say(cluster.request_of(workload), Failed=True)
    assert cluster.open_requests() == [failed]
    cluster.wait(61)
    assert name_of(cluster.request_of(workload)).endswith("-2")


def requeued_behind_a_finalizer():
    cluster = Autoscaled()
    workload = cluster.create(b.workload())
    old = cluster.patch(cluster.provide(workload), {"metadata": {"finalizers": ["a.io/nodes"]}})
    cluster.requeue(workload)
    assert not cluster.is_admitted(workload) and "a.io/nodes" in cluster.entry(workload).message
    assert cluster.asked_for(old) and cluster.writes_after_restart() == []
    return cluster, workload, old


def test_a_request_that_a_finalizer_keeps_is_awaited():
    cluster, workload, old = requeued_behind_a_finalizer()
    cluster.patch(old, {"metadata": {"finalizers": None}})
    assert name_of(cluster.provide(workload)) == name_of(old) and cluster.is_admitted(workload)


def test_a_finalizer_that_is_never_removed_does_not_keep_the_workload_waiting():
    cluster, workload, old = requeued_behind_a_finalizer()
    cluster.wait(SECONDS_TO_AWAIT_DELETION + 1)
    assert not cluster.is_admitted(workload)
    new = cluster.provide(workload)
    cluster.patch(old, {"metadata": {"finalizers": None}})
    assert cluster.open_requests() == [new] and cluster.is_admitted(workload)


# Taking over from Kueue


def left_by_kueue(cluster, entry=None, *, attempt=1, age=0, selector=None, admitted=False, **says):
    """Store a reserving Workload, its template and, unless `attempt` is 0, its request."""
    cluster.patch(b.flavor(), {"spec": {"nodeLabels": {"pool": "a"}}})
    then = {"lastTransitionTime": format_time(cluster.now), "message": ""}
    kinds = ["QuotaReserved", "Requeued", *(["Admitted"] if admitted else [])]
    assignment = {"name": "main", "count": 1, "flavors": {"cpu": "default"}}
    status = {
        "admission": {
            "clusterQueue": "main",
            "podSetAssignments": [assignment | {"resourceUsage": {"cpu": "1"}}],
        },
        "conditions": [{"type": kind, "status": "True", "reason": kind} | then for kind in kinds],
        "admissionChecks": [{"name": "nodes", "state": "Pending"} | then | (entry or {})],
    }
    name, request = f"w-nodes-{attempt or 1}", None
    with cluster.manager_down():
        workload = cluster.create(b.workload() | {"status": status}, webhooks=False)
        template = bare_template(
            f"ppt-{name}-main", MANAGED, nodeSelector=selector or {"pool": "a"}
        )
        cluster.create(controlled(template, workload))
        if attempt:
            pod_sets = [{"podTemplateRef": {"name": name_of(template)}, "count": 1}]
            request = bare_request(name, MANAGED, provisioningClassName=CLASS, podSets=pod_sets)
            request["metadata"]["creationTimestamp"] = format_time(cluster.now - age)
            request = cluster.say(cluster.create(controlled(request, workload)), "Said", **says)
    return workload, request


def test_a_template_without_a_request_is_made_anew():
    cluster = Autoscaled()
    workload, _ = left_by_kueue(cluster, attempt=0, selector={"pool": "old"})
    [(template, _)] = cluster.asked_for(cluster.request_of(workload))
    assert template["spec"]["nodeSelector"] == {"pool": "a"} and len(cluster.templates()) == 1


@pytest.mark.parametrize("retries", [0, 2])
def test_an_open_request_is_taken_over_with_its_template(retries):
    cluster = Autoscaled()
    workload, request = left_by_kueue(cluster, {"retryCount": retries}, attempt=retries + 1)
    [template] = cluster.templates()
    assert cluster.writes_to(PROVISIONING_REQUEST, POD_TEMPLATE) == [("patch", name_of(template))]
    assert template["metadata"]["ownerReferences"][0]["uid"] == uid(request)
    cluster.provide(workload)
    assert cluster.is_admitted(workload)


def test_a_provisioned_request_admits():
    cluster = Autoscaled()
    workload, _ = left_by_kueue(cluster, Provisioned=True)
    assert cluster.is_admitted(workload) and not cluster.writes_to(PROVISIONING_REQUEST)


@pytest.mark.parametrize("entry", [{}, {"state": "Retry", "requeueAfterSeconds": 60}], ids=str)
def test_a_failed_request_counts_as_one_attempt_whether_or_not_kueue_had_seen_it(entry):
    cluster = Autoscaled()
    workload, _ = left_by_kueue(cluster, entry, Failed=True)
    assert cluster.record(workload).evictions == {("AdmissionCheck", ""): 1}
    cluster.release(workload)
    assert not cluster.open_requests()
    cluster.wait(61)
    assert name_of(cluster.request_of(workload)) == "w-nodes-2"


def test_running_work_keeps_the_request_that_its_pods_consume_whatever_its_name_and_age():
    cluster = Autoscaled(provisioningClassName="newer.example.com")
    updates = [{"name": "main", "annotations": {CONSUMES: "w-nodes-3"}}]
    entry = {"state": "Ready", "podSetUpdates": updates}
    workload, request = left_by_kueue(
        cluster, entry, attempt=3, age=600, admitted=True, Provisioned=True, BookingExpired=True
    )
    assert not cluster.writes_to(WORKLOAD, PROVISIONING_REQUEST)
    cluster.say(request, CapacityRevoked=True)
    assert not cluster.record(workload).active


@pytest.mark.parametrize(
    "flaw", [{"age": 1}, {"selector": {"pool": "old"}}, {"attempt": 2}], ids=str
)
def test_a_request_of_kueues_that_is_not_for_this_reservation_does_not_admit(flaw):
    cluster = Autoscaled()
    workload, request = left_by_kueue(cluster, Provisioned=True, **flaw)
    assert not cluster.is_admitted(workload) and uid(cluster.request_of(workload)) != uid(request)
    [(template, _)] = cluster.asked_for(cluster.request_of(workload))
    assert template["spec"]["nodeSelector"] == {"pool": "a"} and len(cluster.templates()) == 1
