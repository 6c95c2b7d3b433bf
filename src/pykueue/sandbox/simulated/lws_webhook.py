"""Plays the LeaderWorkerSet pod webhook, which labels each pod with its group and its index."""

import hashlib

from pykueue.api.objects import Obj
from pykueue.sandbox.client import Client, ref
from pykueue.sandbox.simulated.lws_groups import LWS
from pykueue.sandbox.simulated.webhooks import WebhookServer, setting

POD_WEBHOOK = ref("MutatingWebhookConfiguration", "lws-mutating-webhook-configuration")


def indexed_labels(namespace: str, meta: Obj) -> Obj:
    """Return a pod's labels with its worker index or, for a leader, its group's index and key."""
    labels: Obj = meta["labels"]
    ordinal = meta["name"].rpartition("-")[2]
    if labels.get(LWS + "worker-index") != "0":
        return labels | {LWS + "worker-index": ordinal}
    group = hashlib.sha1(f"{namespace}/{meta['name']}".encode()).hexdigest()
    return labels | {LWS + "group-index": ordinal, LWS + "group-key": group}


def _label(request: Obj) -> Obj:
    labels = indexed_labels(request["namespace"], request["object"]["metadata"])
    return setting("/metadata/labels", labels)


def register(kube: Client, server: WebhookServer) -> None:
    hook = server.hook("mpod.leaderworkerset.x-k8s.io", _label, "v1", "pods", "CREATE")
    hook["objectSelector"] = {"matchExpressions": [{"key": LWS + "name", "operator": "Exists"}]}
    kube.create(POD_WEBHOOK | {"webhooks": [hook]})
