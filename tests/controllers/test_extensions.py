"""Neither a longer time limit nor a larger pod may delay a reservation."""

import pytest

from pykueue.api import names
from pykueue.api.objects import merged
from pykueue.integrations.contract import UserInfo
from pykueue.lifecycle.time_limit import execution_deadline
from pykueue.planning.cluster_files import PlanningError
from tests import builders as b
from tests.controllers.live_pods.live_pod_cluster import LivePodCluster, sized
from tests.engine.harness import START, Refused
from tests.explain.gpu_site import RACK, REQUIRED, GpuSite, gpu_pod
from tests.explain.remedy_helpers import ask
from tests.integrations.jobs import operators
from tests.integrations.pods import pod_cluster
from tests.integrations.test_time_limits import KINDS, limited, start
from tests.planning.helpers import plan, snapshot

EXTENDED, GRANTED = names.EXTENDED_LIMIT_ANNOTATION, names.GRANTED_LIMIT_ANNOTATION
GRACE = 30


def annotated(annotations):
    return {"metadata": {"annotations": annotations}}


def reserve_at_once(cluster, queue="main"):
    cluster.patch(b.cluster_queue(queue), annotated({names.RESERVE_AFTER_ANNOTATION: "0"}))


def bare(cluster, name, cpu=1, limit=None, **spec):
    spec |= {"maximumExecutionTimeSeconds": limit} if limit else {}
    return cluster.create(b.workload(name, cpu=cpu, **spec))


def job(cluster, name, cpu=1, limit=None, **fields):
    return cluster.create(merged(b.job(name, pod=b.template(cpu), **fields), limited(limit)))


def deadline(cluster, obj):
    workload = obj if obj["kind"] == "Workload" else cluster.workload_of(obj)
    moment = execution_deadline(cluster.record(workload))
    return moment and moment - START


@pytest.fixture
def cluster():
    """A queue of 8 CPUs, of which 4 are in use for 1000 s."""
    cluster = LivePodCluster()
    cluster.queue(cpu=8)
    reserve_at_once(cluster)
    bare(cluster, "long", 4, 1000)
    return cluster


@pytest.mark.parametrize("kind", KINDS)
def test_a_label_of_any_kind_is_raised_as_far_as_the_reserved_start(kind):
    cluster, subject, workload = start(kind)
    reserve_at_once(cluster)
    bare(cluster, "long", limit=1000, cpu="1m")
    bare(cluster, "big", 4)
    with pytest.raises(Refused) as refused:
        cluster.patch(subject, limited(1001))
    assert str(refused.value) == (
        "metadata.labels[kueue.x-k8s.io/max-exec-time-seconds]: a longer time limit would delay "
        "workload/big, which has a reservation in ClusterQueue main from 2027-01-15T08:17:10Z. "
        "The longest that is accepted now is 1000 seconds. Ask for no more than that, or let it "
        "stop at its limit and then run it again"
    )
    cluster.patch(subject, limited(1000))
    assert deadline(cluster, workload) == 1000


def test_the_longest_limit_counts_earlier_runs_and_the_grace_period(cluster):
    template = b.template(terminationGracePeriodSeconds=130)
    short = cluster.create(merged(b.job("short", pod=template), limited(500)))
    operators.run(cluster, short)
    cluster.wait(50)
    cluster.patch(short, annotated({names.PAUSED_ANNOTATION: "true"}))
    operators.stop(cluster, short)
    cluster.wait(150)
    cluster.patch(short, annotated({names.PAUSED_ANNOTATION: None}))
    bare(cluster, "big", 8)
    with pytest.raises(Refused, match="accepted now is 750 seconds"):
        cluster.patch(short, limited(751))
    cluster.patch(short, limited(750))
    assert deadline(cluster, short) + 130 == 1000 + GRACE


def test_plan_refuses_what_the_webhook_would(cluster):
    job(cluster, "short", limit=100)
    bare(cluster, "big", 8)
    manifest = b.job("short", pod=b.template(1))
    with pytest.raises(PlanningError, match="accepted now is 1000 seconds"):
        plan(snapshot(cluster), merged(manifest, limited(2000)))
    assert not plan(snapshot(cluster), merged(manifest, limited(1000))).evicts


def test_a_higher_priority_does_not_help(cluster):
    cluster.create(b.priority_class("high", 10))
    urgent = job(cluster, "urgent", limit=100, labels={names.PRIORITY_CLASS_LABEL: "high"})
    bare(cluster, "big", 8)
    with pytest.raises(Refused, match="would delay"):
        cluster.patch(urgent, limited(2000))


def test_a_job_of_another_namespace_is_not_named(cluster):
    short = job(cluster, "short", limit=100)
    elsewhere = {"metadata": {"namespace": "lab"}}
    cluster.create(b.namespace("lab"), merged(b.local_queue(), elsewhere))
    cluster.create(merged(b.workload("secret", cpu=8), elsewhere))
    with pytest.raises(Refused, match="a job of another namespace") as refused:
        cluster.patch(short, limited(2000))
    cluster.patch(short, limited(2000), webhooks=False)
    answer = ask(cluster, short, may_name=lambda _: False)
    said = [str(refused.value), cluster.last_event(short), *answer["details"]]
    assert "another namespace" in said[1] and "secret" not in " ".join(said)


def test_only_as_many_jobs_are_extended_as_fit_beside_the_reserved_one(cluster):
    jobs = [job(cluster, name, 2, 100) for name in "ab"]
    bare(cluster, "big", 6)
    for each in jobs:  # The webhook sees both before the engine has granted either.
        cluster.patch(each, limited(5000), settle=False)
    requests = cluster.engine.advance(cluster.now, room=32)
    assert sum(GRANTED in str(getattr(each, "body", "")) for each in requests) == 1


def test_work_that_ends_after_the_reserved_start_is_extended(cluster):
    later = job(cluster, "later", 2, 2000)
    bare(cluster, "big", 6)
    cluster.patch(later, limited(9000))
    assert deadline(cluster, later) == 9000


def test_nothing_is_extended_while_room_is_held_as_it_comes_free(cluster):
    short = job(cluster, "short", limit=100)
    bare(cluster, "endless")
    bare(cluster, "big", 8)
    with pytest.raises(Refused, match=r"ClusterQueue main\. .* 100 seconds, which it has"):
        cluster.patch(short, limited(101))


@pytest.mark.parametrize(("cpu", "is_extended"), [(2, True), (3, False)])
def test_another_queue_extends_work_within_its_own_quota_only(cpu, is_extended):
    cluster = LivePodCluster()
    cluster.queue(cpu=4, cohortName="all")
    cluster.queue("other", cpu=2, cohortName="all")
    reserve_at_once(cluster)
    theirs = job(cluster, "theirs", cpu, 100, queue="other")
    bare(cluster, "big", 5)
    cluster.patch(theirs, limited(2000), webhooks=False)
    assert deadline(cluster, theirs) == (2000 if is_extended else 100)


def test_a_default_is_extended_no_further_than_any_limit(cluster):
    cluster.patch(b.cluster_queue(), annotated({names.DEFAULT_TIME_LIMIT_ANNOTATION: "100s"}))
    short = job(cluster, "short")
    bare(cluster, "big", 8)
    with pytest.raises(Refused, match="accepted now is 1000 seconds"):
        cluster.patch(short, limited(2000))
    cluster.patch(short, limited(2000), webhooks=False)
    cluster.patch(short, limited(None))
    assert deadline(cluster, short) == 100


@pytest.mark.parametrize("default", ["10s", "5000s", None])
def test_an_edit_of_the_default_does_not_move_the_reserved_start(cluster, default):
    cluster.patch(b.cluster_queue(), annotated({names.DEFAULT_TIME_LIMIT_ANNOTATION: "2000s"}))
    job(cluster, "defaulted")
    bare(cluster, "big", 8)
    cluster.patch(b.cluster_queue(), annotated({names.DEFAULT_TIME_LIMIT_ANNOTATION: default}))
    cluster.restart()
    cluster.settle()
    assert cluster.engine.scheduler.advance_reservation("main").start == START + 2000 + GRACE


EDITS_OF_A_WORKLOAD = {
    "extension": {EXTENDED: "2000"},
    "forged grant": {EXTENDED: "2000", GRANTED: "2000"},
    "serving": {names.SERVING_ANNOTATION: "true"},
    "longer default": {names.DEFAULTED_LIMIT_ANNOTATION: "2000"},
    "no default": {names.DEFAULTED_LIMIT_ANNOTATION: None},
}


@pytest.mark.parametrize("annotations", EDITS_OF_A_WORKLOAD.values(), ids=EDITS_OF_A_WORKLOAD)
def test_an_edit_of_the_workload_is_refused_too(cluster, annotations):
    cluster.patch(b.cluster_queue(), annotated({names.DEFAULT_TIME_LIMIT_ANNOTATION: "100s"}))
    owner = {"apiVersion": "a.io/v1", "kind": "Run", "metadata": {"name": "r", "uid": "r"}}
    short = cluster.create(pod_cluster.owned(b.workload("short"), owner))
    big = bare(cluster, "big", 8)
    with pytest.raises(Refused, match=r"metadata.annotations\[pykueue/.*would delay workload/big"):
        cluster.patch(short, annotated(annotations))
    cluster.delete(big)
    cluster.patch(short, annotated(annotations))
    assert deadline(cluster, short) in (2000, None)


@pytest.fixture(params=["label", "annotation"])
def not_granted(request, cluster):
    """Work with a limit of 100 s, whose extension got past the webhook, and the reserved job."""
    is_job = request.param == "label"
    short = job(cluster, "short", limit=100) if is_job else bare(cluster, "short", limit=100)
    big = bare(cluster, "big", 8)
    cluster.patch(short, limited(2000) if is_job else annotated({EXTENDED: "2000"}), webhooks=False)
    return short, big


def test_an_extension_that_got_past_the_webhook_is_not_granted(cluster, not_granted):
    short, _ = not_granted
    said = cluster.last_event(short)
    assert said.startswith("The time limit stays at 100s: 2000s would delay workload/big")
    assert cluster.event_reasons(short).count("ExtensionNotGranted") == 1
    answer = ask(cluster, short)
    assert said in answer["details"] and "raise its label" not in " ".join(answer["details"])
    assert answer["notGranted"] == {"askedSeconds": 2000, "longestSeconds": 1000}
    cluster.restart()
    cluster.wait(100)
    assert deadline(cluster, short) is None
    assert cluster.engine.scheduler.advance_reservation("main").start == START + 1000 + GRACE


def test_a_new_leader_knows_the_reservations_in_its_first_round(cluster, not_granted):
    cluster.restart()
    requests = cluster.engine.advance(cluster.now, room=32)
    assert not any(GRANTED in str(getattr(each, "body", "")) for each in requests)


@pytest.mark.parametrize("how", ["deleted", "no more reservations"])
def test_it_is_granted_once_it_would_delay_nothing(cluster, not_granted, how):
    short, big = not_granted
    if how == "deleted":
        cluster.delete(big)
    else:
        cluster.patch(b.cluster_queue(), annotated({names.RESERVE_AFTER_ANNOTATION: None}))
    assert deadline(cluster, short) == 2000


def test_the_owner_can_ask_for_less_than_was_not_granted(cluster, not_granted):
    short, _ = not_granted
    is_job = short["kind"] == "Job"
    cluster.patch(short, limited(1000) if is_job else annotated({EXTENDED: "1000"}))
    assert deadline(cluster, short) == 1000


def test_an_extension_that_was_taken_back_is_judged_anew(cluster):
    short = bare(cluster, "short", limit=100)
    cluster.patch(short, annotated({EXTENDED: "2000"}))
    cluster.patch(short, annotated({EXTENDED: None}))
    bare(cluster, "big", 8)
    cluster.patch(short, annotated({EXTENDED: "2000"}), webhooks=False)
    assert deadline(cluster, short) == 100


def test_an_extension_that_an_earlier_release_granted_stays(cluster):
    short = job(cluster, "short", limit=100)
    bare(cluster, "big", 8)
    cluster.patch(short, limited(2000), webhooks=False, settle=False)
    cluster.patch(cluster.workload_of(short), annotated({EXTENDED: "2000"}), False, False)
    cluster.restart()
    cluster.settle()
    assert deadline(cluster, short) == 2000


def racks(gang_gpus):
    """Rack r1 is busy for 1000 s and r2 for 5000 s, and each has a job of 2 GPUs for 100 s."""
    site, jobs = GpuSite(racks=True), {}
    site.gpu_queue("main", 99)
    reserve_at_once(site)
    for rack, limit in (("r1", 1000), ("r2", 5000)):
        site.node(f"in-{rack}", rack)
        site.job(f"long-{rack}", "main", 0, limit=limit, pod=gpu_pod(5, nodeSelector={RACK: rack}))
        pod = gpu_pod(2, nodeSelector={RACK: rack})
        jobs[rack] = site.job(f"short-{rack}", "main", 0, limit=100, pod=pod)
    site.job("gang", "main", 0, pod=gpu_pod(gang_gpus, {REQUIRED: RACK}))
    return site, jobs


def test_a_job_is_extended_outside_the_reserved_rack_and_not_in_it():
    site, jobs = racks(gang_gpus=8)
    with pytest.raises(Refused, match="would delay job/gang"):
        site.patch(jobs["r1"], limited(9000))
    site.patch(jobs["r2"], limited(9000))
    assert deadline(site, jobs["r2"]) > 9000


def test_a_job_is_extended_on_a_reserved_node_that_has_room_for_both():
    site, jobs = racks(gang_gpus=6)
    site.patch(jobs["r1"], limited(9000))
    assert deadline(site, jobs["r1"]) > 9000


@pytest.mark.parametrize("user", [UserInfo("alice"), UserInfo("admin", ("system:masters",))])
def test_a_pod_grows_into_spare_room_and_not_into_what_is_held(cluster, user):
    cluster.running_job(1)
    bare(cluster, "big", 6)
    cluster.resize("job-0", 2, user=user)
    with pytest.raises(Refused, match="the resize would delay workload/big"):
        cluster.resize("job-0", 3, user=user)
    assert cluster.usage() == 6


def test_a_pod_that_ends_before_the_reserved_start_grows_into_what_is_held(cluster):
    cluster.running_job(1, labels={names.MAX_EXECUTION_TIME_LABEL: "100"})
    bare(cluster, "big", 8)
    cluster.resize("job-0", 4)
    assert cluster.usage() == 8


def test_a_pod_does_not_grow_into_what_is_held_of_its_node():
    cluster = LivePodCluster()
    levels = {"levels": [{"nodeLabel": names.HOSTNAME_LABEL}]}
    cluster.create(b.obj(b.KUEUE, "Topology", "hosts", spec=levels))
    cluster.create(b.flavor(nodeLabels={"pool": "a"}, topologyName="hosts"))
    status = {"allocatable": {"cpu": "8", "pods": "3"}}
    status["conditions"] = [{"type": "Ready", "status": "True"}]
    labels = {"pool": "a", names.HOSTNAME_LABEL: "node"}
    cluster.create(b.obj("v1", "Node", "node", labels=labels, status=status))
    cluster.queue(cpu=99)
    reserve_at_once(cluster)
    bare(cluster, "long", 4, 1000)
    cluster.running_job(1)
    bare(cluster, "big", 6)
    cluster.patch(cluster.pod("job-0"), sized(2))
    with pytest.raises(Refused, match="the resize would delay workload/big"):
        cluster.patch(cluster.pod("job-0"), sized(3))
