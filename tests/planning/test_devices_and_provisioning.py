"""Snapshots and plans of clusters with devices, or with an autoscaler."""

import json

import pytest

from pykueue.api.objects import merged
from pykueue.api.provisioning import PROVISIONING_REQUEST
from pykueue.explain.top.overview import OVERVIEWS
from pykueue.planning.cluster_copy import ClusterCopy
from pykueue.planning.cluster_files import PlanningError, SourcedObject
from pykueue.planning.forecast import forecast
from pykueue.planning.mapping_edits import with_own_mappings
from tests import builders as b
from tests.controllers.devices.device_cluster import (
    API,
    GPU,
    GPUS,
    MAPPINGS,
    NIC,
    PARTITIONS,
    cel,
    claim_template,
    claiming,
    device_class,
    node,
    want,
)
from tests.controllers.provisioning import harness
from tests.controllers.provisioning.harness import PARAMETER, Autoscaled, Tolerant
from tests.engine.harness import START
from tests.explain.device_site import card, on, site, start_pod, submit, why
from tests.planning.helpers import acknowledge_stops, dump, plan, snapshot, state_of, summary
from tests.replay.rig import configuration

SECRET = "hunter2"
OPAQUE = [{"opaque": {"driver": GPUS, "parameters": {"token": SECRET}}}]


def mapping(mappings=MAPPINGS):
    return configuration(resources={"deviceClassMappings": mappings})


def device_snapshot(cluster, mappings=MAPPINGS):
    return json.loads(
        json.dumps(state_of(mapping(mappings), *dump(cluster)).to_snapshot(cluster.now))
    )


def assert_same_answers(cluster, saved, jobs):
    """Check that a copy changes nothing, and answers as the cluster does."""
    copy = ClusterCopy(state_of(saved), START)
    assert not copy.observer.stopped and not copy.observer.warnings and not copy.notes
    for job in jobs:
        live, offline = why(cluster, job), why(copy, job)
        assert (offline.verdict, offline.brief) == (live.verdict, live.brief)
        assert offline.headline == live.headline or SECRET in live.headline
    for rows in OVERVIEWS.values():
        assert list(rows(copy.engine.explain_sources)) == list(rows(cluster.engine.explain_sources))
    assert not any(forecast(copy, []).to_obj().values())
    assert SECRET not in json.dumps(saved)
    return copy


@pytest.mark.parametrize("topology", [False, True])
def test_a_snapshot_with_devices_is_enough_and_has_no_drivers_configuration(topology):
    cluster = site(gpus=6, topology=topology)
    private = {"spec": {"spec": {"devices": {"config": OPAQUE}}}}
    cluster.create(card("a"), merged(device_class("other"), {"spec": {"config": OPAQUE}}))
    cluster.create(merged(claim_template(want(2, model="h100"), name="fast"), private))
    cluster.create(claim_template(want(of=PARTITIONS), name="part"))
    cluster.create(claim_template(want(model="none"), name="odd"))
    jobs = [submit(cluster, each, each) for each in ("fast", "part", "odd", "absent")]
    start_pod(cluster, jobs[0], "excess", "b", "b-0", "b-1", "b-2")
    jobs.append(submit(cluster, "waits", pods=2))
    assert why(cluster, jobs[-1]).brief == "quota"
    copy = assert_same_answers(cluster, device_snapshot(cluster), jobs[2:])
    assert f"request 1 {GPU} more than that" in why(copy, jobs[0]).details[-1]


def busy_autoscaler():
    """Return a cluster with a job in each state of a request, and those jobs."""
    cluster = Autoscaled(observer=Tolerant(), parameters={"token": SECRET})
    pod = b.template()
    pod["spec"]["containers"][0]["env"] = [{"name": "TOKEN", "value": SECRET}]
    marks = {PARAMETER + "key": SECRET}
    states = {
        "fresh": {},
        "asked": {"Accepted": True, "Provisioned": False},
        "runs": {"Provisioned": True},
        "retries": {"Failed": True},
        "revoked": {"Provisioned": True, "CapacityRevoked": True},
    }
    jobs = [cluster.create(b.job(name, pod=pod, annotations=marks)) for name in states]
    for job, conditions in zip(jobs, states.values(), strict=True):
        request = cluster.request_of(cluster.workload_of(job))
        cluster.say(request, SECRET, {"zone": SECRET}, **conditions)
    acknowledge_stops(cluster)
    cluster.intercept(PROVISIONING_REQUEST, "create", lambda _: f"denied for {SECRET}")
    return cluster, [*jobs, cluster.create(b.job("refused"))]


def test_a_snapshot_midway_through_requests_is_enough_and_has_no_free_text():
    cluster, jobs = busy_autoscaler()
    copy = assert_same_answers(cluster, *snapshot(cluster), [j for j in jobs if j is not jobs[2]])
    assert why(copy, jobs[2]).figures["provisioning"][0]["state"] == "Ready"
    made = [each["metadata"]["uid"] for each in copy.api.all(PROVISIONING_REQUEST)]
    assert len(made) == 3 and all(uid.startswith("real-") for uid in made)


def test_a_request_under_another_name_still_counts_in_a_snapshot():
    cluster = Autoscaled()
    cluster.create(b.obj(harness.REQUEST_API, "ProvisioningRequest", "w-nodes-1", b.NAMESPACE))
    workload = cluster.create(b.workload())
    cluster.say(cluster.request_of(workload), Accepted=True)
    copy = assert_same_answers(cluster, *snapshot(cluster), [workload])
    assert "accepted" in why(copy, workload).details[1]


def test_a_request_that_came_while_the_snapshot_was_taken_is_not_called_refused():
    cluster, (_, asked, *_) = busy_autoscaler()
    [saved] = snapshot(cluster)
    saved["items"] = [each for each in saved["items"] if each["kind"] != "ProvisioningRequest"]
    assert why(ClusterCopy(state_of(saved), START), asked).brief == "autoscaler"


def without_the_new_kinds(saved):
    """Return a snapshot as the first release wrote it."""
    new = "ProvisioningRequest", "ProvisioningRequestConfig", "PodTemplate"
    items = [
        merged(each, {"spec": {"parameters": None}}) if each["kind"] == "AdmissionCheck" else each
        for each in saved["items"]
        if each["kind"] not in new
    ]
    return merged(saved, {"leftOut": None, "items": items})


@pytest.mark.parametrize("form", ["older snapshot", "dump"])
def test_files_without_the_requests_leave_the_checks_as_they_are(form):
    cluster, _ = busy_autoscaler()
    older = without_the_new_kinds(*snapshot(cluster))
    found = plan([older] if form == "older snapshot" else older["items"], b.job("next"))
    assert summary(found) == {"starts": ["job/next"]}
    [note] = found.warnings
    assert "provisioningrequests.autoscaling.x-k8s.io" in note and "A new snapshot has" in note


def test_an_older_snapshot_of_a_cluster_without_either_feature_gets_no_note():
    objects = [b.flavor(), b.cluster_queue(), b.local_queue()]
    assert plan([without_the_new_kinds(state_of(*objects).to_snapshot(0))], b.job()).warnings == []


AUTOSCALED = [
    harness.config(),
    harness.check(),
    b.flavor(nodeLabels={"pool": "new"}),
    b.cluster_queue(**harness.checks("nodes")),
    b.local_queue(),
]


def test_a_job_behind_the_check_is_promised_quota_and_no_start():
    found = plan([node("other")], *AUTOSCALED, b.job())
    [effect] = found.to_obj()["starts"]
    assert effect["awaitsAutoscaler"] and "if the autoscaler provides" in effect["reason"]
    assert found.warnings == []


def test_a_check_without_its_config_or_the_crd_strands_its_queue():
    found = plan([b.namespace()], *AUTOSCALED[1:], b.job())
    assert summary(found) == {"strands": ["job/job"]}
    assert "ProvisioningRequestConfig nodes does not exist" in found.warnings[0]
    no_crd = state_of(b.namespace()).to_snapshot(0)
    no_crd["leftOut"] = {"provisioningrequests.autoscaling.x-k8s.io": "NotServed"}
    found = plan([no_crd], *AUTOSCALED, b.job())
    assert summary(found) == {"strands": ["job/job"]} and "is not installed" in found.warnings[0]


def test_a_job_starts_once_its_template_or_its_class_is_applied():
    cluster = site()
    cluster.create(on("a", 1, driver="nic.example.com"))
    cluster.create(claim_template(want(of="nic.example.com", model="basic"), name="nic"))
    for name in ("late", "nic"):
        submit(cluster, name, name)
    saved = [device_snapshot(cluster)]
    assert summary(plan(saved, claim_template(want(), name="late"))) == {"starts": ["job/late"]}
    assert summary(plan(saved, device_class("nic.example.com"))) == {"starts": ["job/nic"]}
    in_one_file = b.job("new", pod=claiming("new")), claim_template(want(), name="new")
    found = plan(saved, *in_one_file)
    assert summary(found) == {"starts": ["job/new"]} and found.warnings == []
    assert summary(plan(saved, in_one_file[0])) == {"waits": ["job/new"]}


@pytest.fixture
def running():
    """A snapshot in which a job has 2 of its queue's 4 GPUs, on node b."""
    cluster = site(gpus=4)
    cluster.replace_template(want(2, model="h100"))
    cluster.wait(5)
    start_pod(cluster, submit(cluster), "first", "b", "b-0", "b-1")
    return device_snapshot(cluster)


def test_a_template_cannot_be_edited_but_can_be_replaced(running):
    same = claim_template(want(2, model="h100", allocationMode="ExactCount"))
    assert not summary(plan([running], same))
    with pytest.raises(PlanningError, match=r"'gpus' would be refused: spec: field is immutable"):
        plan([running], claim_template(want(4)))
    for count, effects in (1, ()), (4, ("starts", "evicts")), (6, ("evicts", "strands")):
        copy = ClusterCopy(state_of(running), START)
        copy.replaces_templates = True
        found = forecast(copy, state_of(claim_template(want(count))).items)
        assert summary(found) == {each: ["job/job"] for each in effects}
    assert f"would now get 6 {GPU}" in found.evicts[0].reason


REFUSED = {
    "v1beta1": (claim_template(want()) | {"apiVersion": f"{API}beta1"}, "version 'v1beta1' is not"),
    "the fields of v1beta1": (claim_template({"deviceClassName": GPUS}), "exactly one of"),
    "no class": (claim_template({"exactly": {}}), "exactly.deviceClassName: is required"),
    "a count as text": (claim_template(want("2")), r"exactly\.count: must be"),
    "a negative count": (claim_template(want(-1)), "greater than zero"),
    "a misspelt mode": (claim_template(want(allocationMode="all")), "not ExactCount or All"),
    "a misspelt kind": (device_class() | {"kind": "DeviceClasses"}, "Did you mean DeviceClass"),
}


@pytest.mark.parametrize(("manifest", "words"), REFUSED.values(), ids=REFUSED)
def test_what_the_api_server_would_refuse_is_named(manifest, words):
    with pytest.raises(PlanningError, match=words):
        plan([mapping()], manifest)


def test_v1beta2_is_read_and_a_broken_selector_is_warned_of(running):
    template = claim_template(want(selectors=[cel("device.")]), name="new")
    found = plan(
        [running], template | {"apiVersion": f"{API}beta2"}, b.job("b", pod=claiming("new"))
    )
    assert summary(found) == {"starts": ["job/b"]} and "may refuse it" in found.warnings[0]


def with_mappings(saved, mappings):
    state = state_of(saved)
    state.own_configuration = state.configuration
    state.configuration = SourcedObject(mapping(mappings), "new.yaml")
    before, edited = with_own_mappings(state)
    return forecast(ClusterCopy(before, START), [], mappings=edited)


def test_an_edit_of_the_mappings_is_planned():
    cluster = site()
    start_pod(cluster, submit(cluster, "runs"), "first", "a", "a-0", "a-1")
    submit(cluster, "waits", pods=4)
    saved = device_snapshot(cluster)
    assert summary(with_mappings(saved, MAPPINGS[1:])) == {"strands": ["job/waits"]}
    assert not summary(with_mappings(saved, MAPPINGS))


def test_the_first_mappings_are_planned_on_devices_that_the_manager_did_not_watch():
    objects = [mapping([]), b.flavor(), b.cluster_queue(quotas={"default": {"cpu": 4, NIC: 2}})]
    objects += [b.local_queue(), claim_template(want(2)), b.job(pod=claiming())]
    found = with_mappings(state_of(*objects).to_snapshot(0), [MAPPINGS[0] | {"name": NIC}])
    assert summary(found) == {"starts": ["job/job"]} and found.warnings == []


def test_a_drain_takes_the_devices_of_its_nodes(running):
    found = forecast(ClusterCopy(state_of(running), START), [], ["kubernetes.io/hostname=b"])
    [effect] = found.evicts
    assert effect.unschedulable_pods == 1 and "without enough matching devices" in effect.reason
    assert not any(GPU in each for each in found.warnings)
    found = forecast(ClusterCopy(state_of(running), START), [], ["pool=a"])
    above = f"quota for {GPU} in flavor default adds up to 4, but its nodes have 8, of which only 0"
    assert any(each.startswith(above) for each in found.warnings)


def test_a_new_node_is_not_said_to_lack_quota_for_devices_that_it_cannot_list():
    queue = b.cluster_queue(quotas={"default": {GPU: 4}})
    before = [mapping(), b.flavor(), queue, device_class(), node("a"), on("a", 4)]
    assert plan(before, node("b")).warnings == []


def test_pods_find_no_node_whose_devices_are_taken(running):
    more = b.cluster_queue(quotas={"default": {"cpu": 9, GPU: 12}})
    found = plan(
        [running],
        more,
        claim_template(want(2), name="any"),
        b.job("b", pods=4, pod=claiming("any")),
    )
    assert [each.unschedulable_pods for each in found.starts] == [1]
    assert "adds up to 12, but its nodes have 8" in found.warnings[0]
