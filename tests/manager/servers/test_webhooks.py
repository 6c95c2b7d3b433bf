import asyncio
import base64
import contextlib
import io
import json

import jsonpatch
import pytest
from aiohttp.test_utils import TestClient, TestServer
from hypothesis import given, settings
from hypothesis import strategies as st

from pykueue.api.names import QUEUE_LABEL
from pykueue.api.settings import Settings
from pykueue.engine.engine import Engine
from pykueue.manager.servers.webhooks import LARGEST_ADMISSION_BYTES, Webhooks, json_patch
from tests.manager.fake_api import FakeApi, LongCall, shared, status

BETA1, BETA2 = "kueue.x-k8s.io/v1beta1", "kueue.x-k8s.io/v1beta2"
DEFAULT_QUEUE = f"/apis/{BETA2}/namespaces/team/localqueues/default"
KEYS = st.text("a~/0", max_size=2)
VALUES = st.recursive(
    st.none() | st.integers() | KEYS,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner, max_size=3),
    max_leaves=8,
)
OBJECTS = st.dictionaries(KEYS, VALUES, max_size=3)


@contextlib.asynccontextmanager
async def serving(busy_with=lambda: None):
    """With an engine that has loaded nothing, and whose first call is `busy_with`."""
    async with FakeApi() as api:
        engine = shared(Engine(Settings()))
        engine.submit(busy_with)
        app = Webhooks(engine, api.client, asyncio.Event()).application()
        async with TestClient(TestServer(app)) as client:
            yield api, client


def job(**labels):
    template = {"spec": {"containers": [{"name": "c"}]}}
    return {"metadata": {"name": "j", "labels": labels}, "spec": {"template": template}}


def review(obj, kind="Job", group="batch"):
    request = {"uid": "u", "operation": "CREATE", "namespace": "team", "object": obj}
    return {
        "kind": "AdmissionReview",
        "request": request | {"kind": {"group": group, "kind": kind}},
    }


async def answer(client, path, body):
    response = (await (await client.post(path, json=body)).json())["response"]
    assert response["uid"] == "u"
    return response


async def mutated(client, obj, **kind):
    response = await answer(client, "/mutate-batch-v1-job", review(obj, **kind))
    assert response["allowed"]
    return jsonpatch.apply_patch(obj, json.loads(base64.b64decode(response.get("patch", "W10="))))


def add_namespace(api):
    api.put("/api/v1/namespaces/team", {"metadata": {"name": "team", "uid": "team"}})


@settings(derandomize=True, max_examples=100, deadline=None)
@given(OBJECTS, OBJECTS)
def test_a_patch_turns_one_object_into_the_other(old, new):
    for target in (new, old | new):
        assert jsonpatch.apply_patch(old, list(json_patch(old, target))) == target


async def test_what_the_store_lacks_is_read_before_a_job_is_reviewed():
    async with serving() as (api, client):
        add_namespace(api)
        assert await mutated(client, job()) == job()
        metadata = {"namespace": "team", "name": "default", "uid": "q"}
        api.put(DEFAULT_QUEUE, {"metadata": metadata, "spec": {"clusterQueue": "q"}})
        queued = await mutated(client, job())
        assert queued["metadata"]["labels"] == {QUEUE_LABEL: "default"}
        assert queued["spec"]["suspend"]


async def test_a_review_does_not_wait_for_a_long_call_even_if_it_needs_a_read():
    async with serving(long := LongCall()) as (api, client):
        add_namespace(api)
        queued = await mutated(client, job(**{QUEUE_LABEL: "main"}))
        assert queued["spec"]["suspend"] and api.seen and not long.has_ended
        long.may_end = True


async def test_only_a_pods_resize_waits_for_a_long_call():
    def pod(cpu):
        containers = [{"name": "c", "resources": {"requests": {"cpu": cpu}}}]
        return {"metadata": {"name": "p"}, "spec": {"containers": containers}}

    def edit_to(cpu):
        body = review(pod(cpu), kind="Pod", group="")
        body["request"] |= {"operation": "UPDATE", "oldObject": pod("1")}
        return answer(client, "/validate", body)

    async with serving(long := LongCall()) as (api, client):
        add_namespace(api)
        resize = asyncio.create_task(edit_to("2"))
        for _ in range(3):
            assert (await edit_to("1"))["allowed"]
        assert not resize.done()
        long.may_end = True
        assert (await resize)["allowed"]


async def test_a_read_that_fails_leaves_the_outcome_to_the_failure_policy():
    async with serving() as (api, client):
        api.spoil = lambda _: status(500, "etcd is away")
        response = await client.post("/mutate", json=review(job(**{QUEUE_LABEL: "main"})))
        assert response.status == 503
        assert "etcd is away" in await response.text()


async def test_a_refusal_names_the_field():
    async with serving() as (api, client):
        add_namespace(api)
        response = await answer(client, "/validate", review(job(**{QUEUE_LABEL: "Not_A_Name"})))
        assert not response["allowed"]
        assert QUEUE_LABEL in response["status"]["message"]


async def test_a_webhook_that_kueue_left_for_another_kind_lets_it_pass():
    async with serving() as (_, client):
        assert await mutated(client, job(), kind="TrainJob", group="example.com") == job()


async def test_objects_are_converted_in_order_before_anything_is_loaded():
    queues = [
        {"apiVersion": BETA1, "kind": "ClusterQueue", "metadata": {}, "spec": {"cohort": f"c{n}"}}
        for n in range(120)
    ]
    async with serving() as (_, client):

        def conversion(version):
            request = {"uid": "u", "desiredAPIVersion": version, "objects": queues}
            return answer(client, "/convert", {"kind": "ConversionReview", "request": request})

        converted = (await conversion(BETA2))["convertedObjects"]
        assert [q["spec"]["cohortName"] for q in converted] == [f"c{n}" for n in range(120)]
        failure = (await conversion("kueue.x-k8s.io/v9"))["result"]
        assert failure["status"] == "Failure"
        assert "v9" in failure["message"]


async def test_a_conversion_of_objects_that_are_no_json_is_refused():
    request = {"uid": "u", "desiredAPIVersion": BETA2, "objects": ["here"]}
    body = json.dumps({"kind": "ConversionReview", "request": request}).replace('"here"', "{")
    async with serving() as (_, client):
        assert (await client.post("/convert", data=body)).status == 400


async def test_a_conversion_returns_all_metadata_but_the_managed_fields():
    kept = {"name": "f", "uid": "1", "labels": {"a": "b"}, "annotations": {"c": "d"}}
    metadata = kept | {"managedFields": [{"manager": "kubectl"}]}
    flavor = {"apiVersion": BETA1, "kind": "ResourceFlavor", "metadata": metadata}
    request = {"uid": "u", "desiredAPIVersion": BETA2, "objects": [flavor]}
    async with serving() as (_, client):
        review = await answer(client, "/convert", {"kind": "ConversionReview", "request": request})
    assert review["convertedObjects"][0]["metadata"] == kept


BAD = {
    "not JSON": (b"{", 400),
    "not an object": (b"[]", 400),
    "another kind": (b'{"kind": "Pod", "request": {}}', 400),
    "no uid": (b'{"kind": "AdmissionReview", "request": {}}', 400),
    "too large": (b" " * (LARGEST_ADMISSION_BYTES + 1), 413),
}


@pytest.mark.parametrize("case", BAD)
async def test_what_is_no_review_is_refused(case):
    body, code = BAD[case]
    async with serving() as (_, client):
        assert (await client.post("/validate", data=io.BytesIO(body))).status == code
