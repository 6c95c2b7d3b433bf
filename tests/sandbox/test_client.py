import json

import httpx
import pytest

from pykueue.sandbox.certs import Authority
from pykueue.sandbox.client import Client
from pykueue.sandbox.errors import SandboxError


def watch(tmp_path, events):
    """What the client makes of these events when they arrive a few bytes at a time."""
    data = "".join(json.dumps(event, ensure_ascii=False) + "\n" for event in events).encode()
    chunks = (data[start : start + 5] for start in range(0, len(data), 5))
    kube = Client("https://127.0.0.1", "token", Authority(tmp_path).file)
    transport = httpx.MockTransport(lambda _: httpx.Response(200, content=chunks))
    kube.http = httpx.Client(base_url=kube.http.base_url, transport=transport)
    return list(kube.watch("/api/v1/pods", "1"))


def test_unicode_line_breaks_do_not_split_an_event(tmp_path):
    pod = {"note": "one\x85two\u2028three"}
    events = [{"type": kind, "object": pod} for kind in ("ADDED", "DELETED")]
    assert watch(tmp_path, events) == [("ADDED", pod), ("DELETED", pod)]


def test_an_expired_watch_raises(tmp_path):
    with pytest.raises(SandboxError, match="too old"):
        watch(tmp_path, [{"type": "ERROR", "object": {"code": 410, "message": "too old"}}])
