"""The `pendingworkloads` routes, with their paging, authorisation and errors."""

import asyncio

import pytest

from pykueue.api.settings import Settings
from pykueue.core.turns import Resumable, yield_point
from pykueue.engine.engine import Engine
from pykueue.manager.servers import streaming
from pykueue.manager.visibility import pending
from tests import builders
from tests.engine.harness import Cluster
from tests.manager.reviews import bearer
from tests.manager.visibility.serving import GROUP, serving

CLUSTER = f"{GROUP}/v1beta2/clusterqueues/main/pendingworkloads"
LOCAL = f"{GROUP}/v1beta2/namespaces/team/localqueues/main/pendingworkloads"
DOCUMENTS = ["/apis", GROUP, f"{GROUP}/v1beta1", f"{GROUP}/v1beta2", "/openapi/v2"]
RIGHTS = {
    "admin": ["/clusterqueues", "team/localqueues", "other/localqueues", *DOCUMENTS],
    "user": ["team/localqueues"],
}
A, B, C, D, E = ("a", 0, 0), ("b", 1, 0), ("c", 2, 1), ("d", 3, 1), ("e", 4, 0)


@pytest.fixture(scope="module")
def engine():
    cluster = Cluster()
    cluster.queue(cpu=1)
    cluster.queue("empty")
    cluster.create(builders.local_queue("side", "main"), builders.workload("running"))
    for name, queue, priority in (("c", "main", 2), ("b", "side", 3), ("d", "side", 1)):
        cluster.create(builders.workload(name, queue, priority=priority))
    cluster.create(builders.workload("a", priority=4), builders.workload("off", active=False))
    cluster.create(builders.namespace("other"))
    for namesake in (builders.local_queue(), builders.workload("e")):
        namesake["metadata"]["namespace"] = "other"
        cluster.create(namesake)
    return cluster.engine


def places(summary):
    return [
        (item["metadata"]["name"], item["positionInClusterQueue"], item["positionInLocalQueue"])
        for item in summary["items"]
    ]


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        (CLUSTER, [A, B, C, D, E]),
        (CLUSTER.replace("v1beta2", "v1beta1"), [A, B, C, D, E]),
        (CLUSTER.replace("main", "empty"), []),
        (CLUSTER + "?offset=1&limit=2", [B, C]),
        (CLUSTER + "?offset=5", []),
        (CLUSTER + "?offset=0&limit=0", [A, B, C, D, E]),
        (CLUSTER + "?offset=-2&limit=1", [A]),
        (CLUSTER + "?limit=-1", []),
        (CLUSTER + f"?offset={2**63 - 1}&limit={2**63 - 1}", []),
        (LOCAL, [A, C]),
        (LOCAL + "?offset=1", [C]),
        (LOCAL.replace("main", "side") + "?limit=1", [B]),
        (LOCAL.replace("team", "other"), [E]),
    ],
)
async def test_pages(engine, path, expected):
    async with serving(engine, RIGHTS) as ask:
        _, summary = await ask(path)
    assert places(summary) == expected
    assert path.startswith(f"/apis/{summary['apiVersion']}/")


async def test_the_default_and_the_largest_limit(engine, monkeypatch):
    for name, value in {"DEFAULT_LIMIT": 2, "LARGEST_LIMIT": 3}.items():
        monkeypatch.setattr(pending, name, value)
    async with serving(engine, RIGHTS) as ask:
        assert places((await ask(CLUSTER))[1]) == [A, B]
        assert places((await ask(CLUSTER + "?limit=5"))[1]) == [A, B, C]


async def test_a_question_waits_for_the_call_that_has_the_engine(engine):
    arrived = []

    def cycle():
        while not arrived:
            yield_point()

    async with serving(engine, RIGHTS) as ask:
        ask.line.submit(cycle)
        question = asyncio.create_task(ask(CLUSTER))
        for path in DOCUMENTS:
            assert (await ask(path))[0] == 200
        assert not question.done()
        arrived.append(True)
        assert places((await question)[1]) == [A, B, C, D, E]


async def test_a_list_is_whole_if_each_item_takes_a_turn(engine, monkeypatch):
    monkeypatch.setattr(streaming, "TURN_SECONDS", -1)
    async with serving(engine, RIGHTS) as ask:
        assert (await ask.client.head(CLUSTER, headers=bearer("admin"))).status == 200
        answers = await asyncio.gather(ask(CLUSTER), ask(LOCAL))
    assert [places(summary) for _, summary in answers] == [[A, B, C, D, E], [A, C]]


def test_the_first_of_many_pending_workloads_is_found_without_reading_the_others():
    cluster = Cluster()
    cluster.queue(cpu=0)
    cluster.create(*(builders.workload(f"w{n}", cpu=1 + n % 2, priority=n) for n in range(40)))
    in_order, steps = cluster.engine.scheduler.pending("main"), []
    first = Resumable(lambda: next(in_order))
    first.run_turn(lambda: steps.append(1))
    assert len(steps) < 10
    assert [each.priority for each in (first.result, *in_order)] == list(range(39, -1, -1))


async def test_an_item_names_its_job():
    cluster = Cluster()
    cluster.queue(cpu=0)
    job = cluster.create(builders.job())
    workload = cluster.workload_of(job)["metadata"]
    async with serving(cluster.engine, RIGHTS) as ask:
        (item,) = (await ask(LOCAL))[1]["items"]
    owner = {"apiVersion": "batch/v1", "kind": "Job", "name": "job", "uid": job["metadata"]["uid"]}
    metadata = {field: workload[field] for field in ("name", "namespace", "creationTimestamp")}
    assert item["metadata"] == metadata | {"ownerReferences": [owner]}
    assert (item["priority"], item["localQueueName"]) == (0, "main")


@pytest.mark.parametrize(
    ("request_", "code", "reason", "said"),
    [
        ((CLUSTER, None), 401, "Unauthorized", "token"),
        ((GROUP, None), 401, "Unauthorized", "token"),
        ((CLUSTER, "user"), 403, "Forbidden", "clusterqueues/pendingworkloads"),
        ((CLUSTER.replace("main", "missing"), "user"), 403, "Forbidden", "cluster scope"),
        ((LOCAL.replace("team", "other"), "user"), 403, "Forbidden", 'namespace "other"'),
        ((CLUSTER.replace("main", "missing"),), 404, "NotFound", '"missing" not found'),
        ((LOCAL.replace("main", "missing"),), 404, "NotFound", "localqueue"),
        ((CLUSTER.replace("v1beta2", "v1"),), 404, "NotFound", "could not find"),
        ((CLUSTER, "admin", "DELETE"), 405, "MethodNotAllowed", "GET"),
        ((CLUSTER + "?limit=ten",), 400, "BadRequest", "limit must be a whole number"),
        ((LOCAL + f"?offset={2**63}",), 400, "BadRequest", "offset must be a whole number"),
    ],
)
async def test_failures_are_statuses(engine, request_, code, reason, said):
    async with serving(engine, RIGHTS) as ask:
        status, body = await ask(*request_)
    assert (status, body["kind"], body["code"], body["reason"]) == (code, "Status", code, reason)
    assert said in body["message"]


async def test_the_review_asks_about_the_very_queue(engine):
    async with serving(engine, RIGHTS) as ask:
        assert (await ask(LOCAL, "user"))[0] == 200
        (review,) = ask.api.reviews("SubjectAccessReview")
    assert review["resourceAttributes"] == {
        "verb": "get",
        "group": "visibility.kueue.x-k8s.io",
        "resource": "localqueues",
        "subresource": "pendingworkloads",
        "namespace": "team",
        "name": "main",
    }


async def test_only_discovery_answers_before_the_cluster_is_loaded():
    async with serving(Engine(Settings()), RIGHTS) as ask:
        assert [(await ask(path))[0] for path in DOCUMENTS] == [200] * len(DOCUMENTS)
        assert (await ask(CLUSTER))[0] == 503
        _, listed = await ask(f"{GROUP}/v1beta1")
    verbs = {resource["name"]: resource["verbs"] for resource in listed["resources"]}
    assert (verbs["localqueues"], verbs["localqueues/pendingworkloads"]) == ([], ["get"])
