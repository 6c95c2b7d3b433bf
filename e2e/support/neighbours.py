"""Other people's admission webhooks, and other ways in which the manager's surroundings differ."""

import base64
import contextlib
import json
import ssl
import sys
import threading
from collections.abc import Iterator, Sequence
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

import httpx

from e2e.support.waiting import eventually
from e2e.support.world import World
from pykueue.api.objects import Obj
from pykueue.sandbox.client import RequestError, ref
from pykueue.sandbox.manager import ManagerProcess

ADMISSION = "admissionregistration.k8s.io/v1"
JOB_EDITS = {"apiGroups": ["batch"], "resources": ["jobs"], "operations": ["UPDATE"]}
ADMISSIONS = {"apiGroups": ["kueue.x-k8s.io"], "resources": ["workloads/status"]}
_PROBES = {"apiGroups": [""], "apiVersions": ["v1"], "resources": ["configmaps"]}


class _Server(ThreadingHTTPServer):
    request_queue_size = 256


@contextlib.contextmanager
def policy(
    world: World, seconds: float = 0, status: int = 200, response: Obj | None = None,
    patch: list[Obj] | None = None, rule: Obj = JOB_EDITS, only: str | None = None, **hook: Any,
) -> Iterator[list[str]]:  # fmt: skip
    """Run someone else's webhook for this namespace, and yield the names that it is called for.

    It answers after `seconds`, with the HTTP `status` and the review's `response`. With `patch` it
    mutates. `only` limits it to the object of that name, and `hook` has further fields of the
    webhook. Dry runs pass at once: they show when the API server has loaded the webhook.
    """
    calls, over, loaded = [], threading.Event(), threading.Event()
    response = response or {"allowed": True}
    if patch:
        encoded = base64.b64encode(json.dumps(patch).encode()).decode()
        response |= {"patchType": "JSONPatch", "patch": encoded}

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            review = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            request, code, answer = review.pop("request"), status, response
            if request["dryRun"]:
                loaded.set()
                code, answer = 200, {"allowed": True}
            else:
                calls.append(request.get("name", ""))
                over.wait(seconds)
            body = json.dumps(review | {"response": answer | {"uid": request["uid"]}}).encode()
            with contextlib.suppress(OSError):
                self.send_response(code)
                self.send_header("Content-Type", "application/json")
                self.send_header("Content-Length", str(len(body)))
                self.end_headers()
                self.wfile.write(body)

        def log_message(self, *_):
            pass

    certs = world.cluster.authority.issue(world.name("policy"))
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certs / "tls.crt", certs / "tls.key")
    server = _Server(("127.0.0.1", 0), Handler)
    server.socket = tls.wrap_socket(server.socket, server_side=True)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    rules = [
        {"apiVersions": ["*"], "operations": ["*"]} | rule,
        _PROBES | {"operations": ["CREATE"]},
    ]
    hook = {
        "name": "policy.example.com",
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "failurePolicy": "Fail",
        "rules": rules,
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": world.namespace}},
        "clientConfig": {
            "url": f"https://127.0.0.1:{server.server_port}/",
            "caBundle": base64.b64encode(world.cluster.authority.pem).decode(),
        },
    } | hook
    if only:
        chosen = f'request.dryRun || request.name == "{only}"'
        hook["matchConditions"] = [{"name": "one", "expression": chosen}]
    kind = f"{'Mutating' if patch else 'Validating'}WebhookConfiguration"
    configuration = world.create(world.build(kind, "policy", api=ADMISSION) | {"webhooks": [hook]})
    probe = ref("ConfigMap", "probe", world.namespace)
    try:
        eventually(lambda: world.kube.create(probe, dryRun="All") and loaded.is_set())
        yield calls
    finally:
        world.kube.delete(configuration)
        over.set()
        server.shutdown()
        server.server_close()


def refusals(world: World, obj: Obj) -> str:
    """Return the messages of the WriteRefused events on an object."""
    return "\n".join(
        event["message"]
        for event in world.kube.list("Event", world.namespace)
        if event["involvedObject"].get("uid") == obj["metadata"]["uid"]
        and event["reason"] == "WriteRefused"
    )


def why(world: World, job: Obj, manager: ManagerProcess | None = None) -> Obj:
    """Ask one replica directly for its explanation of a Job."""
    port = (manager or world.manager).ports["visibility"]
    path = f"namespaces/{world.namespace}/explanations/{job['metadata']['name']}?kind=Job.batch"
    url = f"https://127.0.0.1:{port}/apis/visibility.kueue.x-k8s.io/v1beta2/{path}"
    answer = world.kube.http.get(url)
    if not answer.is_success:
        raise RequestError(answer)
    return answer.json()


def readiness(manager: ManagerProcess) -> str:
    """Return the text of /readyz, which is `ok` or says what is wrong."""
    try:
        return httpx.get(f"http://127.0.0.1:{manager.ports['health']}/readyz", trust_env=False).text
    except httpx.TransportError:
        return ""


def after_running(code: str) -> list[str]:
    """Return a command for the manager that first runs some Python in its process."""
    main = "import runpy; runpy.run_module('pykueue', run_name='__main__')"
    return [sys.executable, "-c", f"{code}\n{main}", "manager"]


@contextlib.contextmanager
def running_as(
    manager: ManagerProcess, command: Sequence[str], wait: bool = True
) -> Iterator[None]:
    """Run the manager with another command for the length of the block."""
    usual, manager.command = manager.command, command
    try:
        manager.stop()
        manager.start(wait)
        yield
    finally:
        manager.command = usual
        manager.restart()
