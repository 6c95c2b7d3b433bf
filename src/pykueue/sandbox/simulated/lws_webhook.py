"""Plays the LeaderWorkerSet pod webhook, which labels each pod with its group and its index."""

import base64
import hashlib
import json
import ssl
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from pykueue.api.objects import Obj
from pykueue.sandbox.client import Client, ref
from pykueue.sandbox.process import LOOPBACK
from pykueue.sandbox.simulated.lws_groups import LWS

POD_WEBHOOK = ref("MutatingWebhookConfiguration", "lws-mutating-webhook-configuration")


def indexed_labels(namespace: str, meta: Obj) -> Obj:
    """Return a pod's labels with its worker index or, for a leader, its group's index and key."""
    labels: Obj = meta["labels"]
    ordinal = meta["name"].rpartition("-")[2]
    if labels.get(LWS + "worker-index") != "0":
        return labels | {LWS + "worker-index": ordinal}
    group = hashlib.sha1(f"{namespace}/{meta['name']}".encode()).hexdigest()
    return labels | {LWS + "group-index": ordinal, LWS + "group-key": group}


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        review = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        request = review.pop("request")
        labels = indexed_labels(request["namespace"], request["object"]["metadata"])
        patch = json.dumps([{"op": "add", "path": "/metadata/labels", "value": labels}])
        response = {"uid": request["uid"], "allowed": True, "patchType": "JSONPatch"}
        response["patch"] = base64.b64encode(patch.encode()).decode()
        body = json.dumps(review | {"response": response}).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


def serve(kube: Client, certs: Path, port: int) -> None:
    """Register the webhook, and answer it until the process ends."""
    server = ThreadingHTTPServer((LOOPBACK, port), _Handler)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certs / "tls.crt", certs / "tls.key")
    server.socket = tls.wrap_socket(server.socket, server_side=True)
    rule = {"apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"]}
    hook = {
        "name": "mpod.leaderworkerset.x-k8s.io",
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "clientConfig": {
            "url": f"https://{LOOPBACK}:{port}/",
            "caBundle": base64.b64encode((certs / "ca.crt").read_bytes()).decode(),
        },
        "objectSelector": {"matchExpressions": [{"key": LWS + "name", "operator": "Exists"}]},
        "rules": [rule | {"operations": ["CREATE"]}],
    }
    kube.create(POD_WEBHOOK | {"webhooks": [hook]})
    server.serve_forever()
