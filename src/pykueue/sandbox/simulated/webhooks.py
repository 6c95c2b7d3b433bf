"""The one HTTPS server that answers the webhooks of all the simulated operators."""

import base64
import json
import ssl
from collections.abc import Callable, Iterable
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import TypeAlias

from pykueue.api.objects import Obj
from pykueue.sandbox.process import LOOPBACK

Answer: TypeAlias = Callable[[Obj], Obj]  # from an admission request to its response


def setting(path: str, value: object) -> Obj:
    """Return the response that allows a request, and sets the field at a JSON pointer."""
    patch = json.dumps([{"op": "add", "path": path, "value": value}]).encode()
    return {"allowed": True, "patchType": "JSONPatch", "patch": base64.b64encode(patch).decode()}


def verdict(faults: Iterable[str]) -> Obj:
    """Return the response that allows a request unless it has faults."""
    message = "; ".join(faults)
    return {"allowed": False, "status": {"message": message}} if message else {"allowed": True}


class WebhookServer(ThreadingHTTPServer):
    """Listens from its creation, and answers once `serve_forever` is called."""

    def __init__(self, certs: Path, port: int) -> None:
        super().__init__((LOOPBACK, port), _Handler)
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(certs / "tls.crt", certs / "tls.key")
        self.socket = tls.wrap_socket(self.socket, server_side=True)
        self._authority = base64.b64encode((certs / "ca.crt").read_bytes()).decode()
        self.answers: dict[str, Answer] = {}

    def hook(self, name: str, answer: Answer, api: str, resource: str, *operations: str) -> Obj:
        """Answer under a name from now on, and return the entry for a webhook configuration."""
        self.answers[f"/{name}"] = answer
        group, _, version = api.rpartition("/")
        rule = {"apiGroups": [group], "apiVersions": [version], "resources": [resource]}
        url = f"https://{LOOPBACK}:{self.server_port}/{name}"
        return {
            "name": name,
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "clientConfig": {"url": url, "caBundle": self._authority},
            "rules": [rule | {"operations": list(operations)}],
        }


class _Handler(BaseHTTPRequestHandler):
    server: WebhookServer

    def do_POST(self) -> None:
        review = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        request = review.pop("request")
        response = self.server.answers[self.path.partition("?")[0]](request)
        body = json.dumps(review | {"response": response | {"uid": request["uid"]}}).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)
