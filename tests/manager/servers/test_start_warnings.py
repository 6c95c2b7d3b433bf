"""The warning that `kubectl apply` shows for work that could never start."""

import asyncio
import contextlib

import pytest
from aiohttp.test_utils import TestClient, TestServer

from pykueue.api.kinds import WORKLOAD
from pykueue.api.objects import merged
from pykueue.api.settings import Settings
from pykueue.engine.engine import Engine
from pykueue.engine.start_check import StartCheck
from pykueue.explain import WhyVerdict, answer_why
from pykueue.manager.servers import start_warnings
from pykueue.manager.servers.start_warnings import StartWarnings
from pykueue.manager.servers.webhooks import Webhooks
from pykueue.sandbox.nodes import HOSTNAME, node
from tests import builders as b
from tests.engine.harness import FRAMEWORKS, Cluster
from tests.integrations.jobs.elastic.harness import ElasticJob
from tests.integrations.jobs.elastic.harness import manifest as elastic_manifest
from tests.manager.fake_api import FakeApi, LongCall, shared

SPOT = {"key": "spot", "effect": "NoSchedule"}
BIG = b.template(cpu=5)


@pytest.fixture
def cluster():
    cluster = Cluster()
    cluster.queue()
    levels = [{"nodeLabel": "rack"}, {"nodeLabel": HOSTNAME}]
    cluster.create(
        b.obj(b.KUEUE, "Topology", "racks", spec={"levels": levels}),
        b.flavor("racked", nodeLabels={"pool": "a"}, topologyName="racks"),
        b.flavor("spot", nodeTaints=[SPOT]),
        node("n0", {"pool": "a", "rack": "r0"}, {"cpu": "4"}),
        b.priority_class("high", 9),
    )
    cluster.queue("racked", quotas={"racked": {"cpu": 100}})
    cluster.queue("spot", quotas={"spot": {"cpu": 100}})
    cluster.queue("closed", namespaceSelector={"matchLabels": {"team": "other"}})
    return cluster


def standby(cluster):
    """Return an engine that has the cluster's objects, and does not lead."""
    engine = Engine(Settings(frameworks=FRAMEWORKS))
    for kind in engine.kinds:
        objects = cluster.api.all(
            cluster.kind_of({"apiVersion": kind.api_version, "kind": kind.name})
        )
        for obj in objects:
            engine.observe(kind, obj)
        engine.listed(kind, [obj["metadata"]["uid"] for obj in objects], cluster.api.version + 1)
    return engine


@contextlib.asynccontextmanager
async def applying(cluster, engine=None, busy_with=lambda: None):
    """Yield a function that returns the validating webhook's warnings for a manifest."""

    async def warnings(manifest, old=None):
        obj = cluster.run_webhooks(cluster.kind_of(manifest), manifest, old).obj
        kind = {"group": obj["apiVersion"].rpartition("/")[0], "kind": obj["kind"]}
        request = {"uid": "u", "kind": kind, "object": obj, "oldObject": old}
        request["operation"] = "UPDATE" if old else "CREATE"
        reply = await client.post("/validate", json={"kind": "AdmissionReview", "request": request})
        response = (await reply.json())["response"]
        assert response["allowed"], response
        return response.get("warnings", [])

    async with FakeApi() as api:
        line = shared(engine or standby(cluster))
        line.submit(busy_with)
        app = Webhooks(line, api.client, asyncio.Event()).application()
        async with TestClient(TestServer(app)) as client:
            yield warnings


@pytest.fixture
def patient(monkeypatch):
    """Make the outcome independent of how fast this machine is."""
    for name in ("PATIENCE_SECONDS", "FRESH_SECONDS"):
        monkeypatch.setattr(start_warnings, name, 60)
    monkeypatch.setattr(start_warnings, "SAVED_SECONDS", 600)


@pytest.fixture
def questions(monkeypatch):
    """The names of the objects about which the scheduler is asked."""
    asked, reason = [], StartCheck.reason

    def noting(self, draft, now):
        asked.append(draft.meta.name)
        return reason(self, draft, now)

    monkeypatch.setattr(StartCheck, "reason", noting)
    return asked


def serving(kind, replicas, pod):
    spec = {"replicas": replicas, "selector": {"matchLabels": {}}, "template": pod}
    return b.queued("apps/v1", kind, "web", "main", **spec)


def bare_pod(pod, **marks):
    return b.queued("v1", "Pod", "p", "main", **marks, **pod["spec"])


def cron_job(job, **labels):
    template = {"metadata": {"labels": job["metadata"].get("labels", {})}, "spec": job["spec"]}
    return b.queued("batch/v1", "CronJob", "nightly", None, labels, jobTemplate=template)


def in_level(level):
    return b.template(annotations={b.PREFIX + "podset-required-topology": level})


NEVER = {
    "can never have more than 4": b.job(pods=5),
    "room for 0 of those pods": b.job(queue="racked", pod=BIG),
    "Did you mean rack?": b.job(queue="racked", pod=in_level("rakc")),
    "has no quota for that": b.job(pod=b.template(requests={"a.io/gpu": "1"})),
    "no LocalQueue mian. Did you mean main?": b.job(queue="mian"),
    "Did you mean high?": b.job(labels={b.PREFIX + "priority-class": "hihg"}),
    "PriorityClass gold does not exist": b.job(pod=b.template(priorityClassName="gold")),
    "does not tolerate the taint spot": b.job(queue="spot"),
    "does not select this namespace": b.job(queue="closed"),
    "needs 6 x 1 cpu": b.pytorchjob(pods=6),
    "needs 7 x 1 cpu": serving("StatefulSet", 7, b.template()),
    "needs 8 x 1 cpu": b.workload(count=8),
    "needs 9 x 1 cpu": b.queued(
        "leaderworkerset.x-k8s.io/v1",
        "LeaderWorkerSet",
        "llm",
        "main",
        leaderWorkerTemplate={"size": 9, "workerTemplate": b.template()},
    ),
    "needs 5 cpu": bare_pod(BIG),
}


async def test_a_pod_larger_than_every_node_is_warned_of_without_a_topology(cluster, patient):
    cluster.create(b.flavor("scaled-to-zero", nodeLabels={"pool": "b"}))
    cluster.queue("flat", cpu=100)
    cluster.queue("either", quotas={"default": {"cpu": 100}, "scaled-to-zero": {"cpu": 100}})
    async with applying(cluster) as warnings:
        [warning] = await warnings(b.job(queue="flat", pod=BIG))
        assert warning.endswith("a pod needs 5 cpu, and the largest node of flavor default has 4.")
        assert await warnings(b.job(queue="flat", pods=9, pod=b.template(cpu=4))) == []
        assert await warnings(b.job(queue="either", pod=BIG)) == []


@pytest.mark.parametrize("phrase", NEVER)
async def test_the_warning_is_the_headline_that_why_then_gives(cluster, patient, phrase):
    manifest = NEVER[phrase]
    async with applying(cluster) as warnings:
        [warning] = await warnings(manifest)
    cluster.create(manifest)
    kind, name = cluster.kind_of(manifest), manifest["metadata"]["name"]
    sources = cluster.engine.explain_sources
    answer = answer_why(sources, kind, (b.NAMESPACE, name), cluster.now, lambda _: False)
    assert answer.verdict is WhyVerdict.NEVER and phrase in answer.headline
    subject, _, reason = warning.partition(" can never start as things stand: ")
    assert subject == f"{kind.name.lower()}/{name}"
    assert phrase in reason and answer.headline.endswith(reason)


FAST_GROUP = {
    "labels": {b.PREFIX + "pod-group-name": "group"},
    "annotations": {
        b.PREFIX + "pod-group-total-count": "5",
        b.PREFIX + "pod-group-fast-admission": "true",
    },
}


@pytest.mark.parametrize(
    "manifest",
    [serving("Deployment", 2, BIG), cron_job(b.job(pod=BIG)), bare_pod(b.template(), **FAST_GROUP)],
    ids=lambda manifest: manifest["kind"],
)
async def test_work_that_gets_its_workloads_later_is_warned_of(cluster, patient, manifest):
    async with applying(cluster) as warnings:
        [warning] = await warnings(manifest)
    assert warning.startswith(f"{manifest['kind'].lower()}/") and "more than 4" in warning


OWNER = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "r", "uid": "r", "controller": True}
CLAIM = {"name": "data", "persistentVolumeClaim": {"claimName": "applied-next"}}
QUIET = {
    "it only has to wait": b.job(pods=4),
    "fewer pods will do": b.job(pods=9, annotations={b.PREFIX + "job-min-parallelism": "2"}),
    "its node is cordoned": b.job(queue="racked"),
    "its claim comes later": b.job(queue="racked", pod=b.template(volumes=[CLAIM])),
    "it is in no queue": b.job(queue=None, pods=9),
    "its queue is on hold": b.job(queue="held"),
    "some of its replicas fit": serving("Deployment", 9, b.template()),
    "it has no replicas": serving("StatefulSet", 0, BIG),
    "a controller made it": merged(
        bare_pod(BIG), {"metadata": {"ownerReferences": [OWNER], "labels": {b.QUEUE: "mian"}}}
    ),
}


@pytest.mark.parametrize("manifest", QUIET.values(), ids=QUIET)
async def test_no_warning(cluster, patient, questions, manifest):
    cluster.create(b.job("full", pods=4))
    cluster.queue("held", stopPolicy="Hold")
    cluster.patch(node("n0", {}, {}), {"spec": {"unschedulable": True}})
    async with applying(cluster) as warnings:
        assert await warnings(manifest) == []


async def test_an_edit_is_warned_of_only_if_it_changes_what_is_asked(cluster, patient):
    running, stuck = cluster.create(b.job("running")), cluster.create(b.job("stuck", pods=5))
    async with applying(cluster) as warnings:
        [warning] = await warnings(merged(running, {"spec": {"parallelism": 6}}), running)
        assert "needs 6 x 1 cpu" in warning
        assert await warnings(merged(stuck, {"metadata": {"labels": {"a": "b"}}}), stuck) == []
        assert await warnings(merged(stuck, {"spec": {"backoffLimit": 1}}), stuck) == []


async def test_a_label_on_a_cron_job_itself_is_warned_of(cluster, patient):
    async with applying(cluster) as warnings:
        [warning] = await warnings(cron_job(b.job(queue=None), **{b.QUEUE: "main"}))
    assert "spec.jobTemplate.metadata.labels" in warning


async def test_a_sweep_asks_once_and_leaves_the_scheduler_as_it_was(cluster, patient, questions):
    async with applying(cluster, cluster.engine) as warnings:
        for number in range(20):
            pod = b.template(cpu=5)
            pod["spec"]["containers"][0]["args"] = [f"--seed={number}"]
            [warning] = await warnings(b.job(f"j{number}", "racked", pod=pod))
            assert warning.startswith(f"job/j{number} can never start")
    assert questions == ["j0"]
    assert not cluster.engine.has_work(cluster.now) and not cluster.engine.store.all(WORKLOAD)
    assert not list(cluster.engine.scheduler.pending("racked"))


async def test_a_kept_answer_ends_with_an_edit_of_the_queue(cluster, patient):
    async with applying(cluster, cluster.engine) as warnings:
        assert await warnings(b.job(pods=5))
        cluster.patch(b.cluster_queue(), b.cluster_queue(cpu=5))
        assert not await warnings(b.job(pods=5))


async def test_a_busy_engine_leaves_only_the_warning_that_needs_no_scheduler(cluster):
    async with applying(cluster, busy_with=(long := LongCall())) as warnings:
        assert await warnings(b.job(pods=5)) == []
        [warning] = await warnings(b.job(queue="mian"))
        assert "'mian' does not exist" in warning and not long.has_ended
        long.may_end = True


async def test_jobs_that_all_differ_soon_stop_waiting_for_a_busy_engine(cluster, questions):
    line = shared(standby(cluster))
    line.submit(long := LongCall())
    warnings = StartWarnings(line, clock=lambda: 0)
    for pods in range(5, 25):
        assert await warnings.of("Job", "batch", b.job(f"j{pods}", pods=pods), None) is None
    long.may_end = True
    await line.call(lambda: None)
    assert questions == ["j5", "j6", "j7", "j8"]


async def test_an_engine_that_is_not_loaded_is_not_asked(questions):
    warnings = StartWarnings(shared(Engine(Settings())))
    assert await warnings.of("Workload", "kueue.x-k8s.io", b.workload(), None) is None
    assert questions == []


@pytest.mark.parametrize("step", ["draft", "reason"])
async def test_a_bug_refuses_no_job(cluster, patient, monkeypatch, step):
    monkeypatch.setattr(StartCheck, step, lambda *_: 1 / 0)
    async with applying(cluster) as warnings:
        assert await warnings(b.job(pods=5)) == []


async def test_a_resize_of_work_that_runs_is_warned_of_only_if_it_cannot_grow(cluster, patient):
    cluster.queue("two", quotas={"default": {"cpu": 4}, "racked": {"cpu": 100}})
    job = ElasticJob(cluster, 3, queue="two").job
    web = cluster.create(serving("StatefulSet", 2, b.template()))
    late = cluster.patch(ElasticJob(cluster, 1, name="late").job, {"status": {"succeeded": 48}})

    async with applying(cluster) as warnings:

        async def resized(obj, **spec):
            return await warnings(merged(cluster.get(obj), {"spec": spec}), cluster.get(obj))

        assert await resized(job, parallelism=4) == await resized(late, parallelism=50) == []
        # The other flavor would have room, but the job is bound to the one that it runs on.
        for [warning] in await resized(job, parallelism=5), await resized(web, replicas=5):
            assert "runs on, but can never grow to that size as things stand: needs 5" in warning
    smaller = b.cluster_queue("two", cpu=1)
    cluster.patch(smaller, {"spec": smaller["spec"]})
    async with applying(cluster) as warnings:
        assert await resized(job, parallelism=2) == []
        assert await warnings(elastic_manifest(1, "new")) == []
