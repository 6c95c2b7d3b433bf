import pytest
from aiohttp import web

from pykueue.api.kinds import NODE, POD, WORKLOAD
from pykueue.manager.errors import ApiError, ManagerError
from pykueue.manager.kube.client import Reply, path_of
from pykueue.manager.kube.credentials import Credentials
from tests.manager.fake_api import FakeApi, kubeconfig, status

SERVER = "https://127.0.0.1:1"
PATHS = {
    "a core kind": ((POD, "team", "a"), "/api/v1/namespaces/team/pods/a"),
    "every namespace": ((POD,), "/api/v1/pods"),
    "cluster-wide, asked from a namespace": ((NODE, "team", "a"), "/api/v1/nodes/a"),
    "a subresource": (
        (WORKLOAD, "team", "a", "status"),
        "/apis/kueue.x-k8s.io/v1beta2/namespaces/team/workloads/a/status",
    ),
    "a name from a user's label": ((NODE, "", "../x?y"), "/api/v1/nodes/..%2Fx%3Fy"),
}


@pytest.mark.parametrize(("parts", "expected"), PATHS.values(), ids=PATHS)
def test_paths(parts, expected):
    assert path_of(*parts) == expected


@pytest.mark.parametrize(
    ("reply", "code", "message"),
    [
        (Reply(403, b'{"message": "no right"}'), 403, "no right"),
        (Reply(502, b"<html>a proxy</html>"), 502, "a proxy"),
        (Reply(503, b""), 503, "HTTP 503"),
        (Reply(200, b'{"cut'), 0, "not JSON"),
    ],
)
def test_a_failure_keeps_its_cause(reply, code, message):
    with pytest.raises(ApiError, match=message) as failure:
        reply.json()
    assert failure.value.status == code


async def test_a_rotated_token_is_picked_up_without_failing_the_request():
    async with FakeApi() as api:
        node = api.add(NODE, "a")
        api.rotate_token("second")
        assert await api.client.call("GET", "/api/v1/nodes/a") == node


async def test_a_revoked_token_is_tried_once():
    async with FakeApi() as api:
        api.token = "unknown to the client"
        assert (await api.client.send("GET", "/api")).status == 401
        assert len(api.seen) == 1


@pytest.mark.parametrize(("header", "seconds"), [("7", 7), ("9999", 30), ("Friday", 1), ("0", 0.1)])
async def test_retry_after_is_read_within_bounds(header, seconds):
    async with FakeApi() as api:
        api.answer_next(status(429, **{"Retry-After": header}))
        assert (await api.client.send("GET", "/api")).retry_after == seconds


async def test_a_redirect_does_not_take_our_token_along():
    async with FakeApi() as api:
        api.answer_next(web.Response(status=307, headers={"Location": "/elsewhere"}))
        assert (await api.client.send("GET", "/api")).status == 307


def test_the_flag_goes_before_the_variable_and_that_before_the_pod(tmp_path, monkeypatch):
    for name in ("flag", "variable"):
        (tmp_path / name).write_text(kubeconfig(SERVER, token=name))
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "variable"))
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    assert Credentials(tmp_path / "flag").authorization == "Bearer flag"
    assert Credentials().authorization == "Bearer variable"


@pytest.mark.parametrize("content", [b"", b"[", b"words", b"- a", b"kind: Pod", b"\xff\xfe\x00"])
def test_a_file_that_is_no_kubeconfig_is_named(tmp_path, content):
    (tmp_path / "odd").write_bytes(content)
    with pytest.raises(ManagerError, match=r"(?s)odd.*--kubeconfig"):
        Credentials(tmp_path / "odd")
