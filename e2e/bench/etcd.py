"""Fill a control plane quickly, by putting copies of stored objects straight into its etcd.

A finished Job with its Workload and pod takes a dozen requests to make, and a case may need ten
thousand. So a case makes one in the usual way, and copies it. A copy has all that the API server,
the webhooks and the controllers wrote, `managedFields` included. Its name, its UIDs and the digests
in its template are its own. The API server sends it to watchers like any new object.
"""

import base64
import hashlib
import re
import uuid
from collections.abc import Iterable
from typing import Self

import httpx
import orjson

from e2e.support.waiting import eventually
from e2e.support.world import World
from pykueue.api.objects import Obj, merged
from pykueue.sandbox.cluster import Cluster

# By default, etcd takes at most 128 operations and 1.5 MiB in one transaction.
OBJECTS_AT_A_TIME = 40
_FOLDERS = {"Job": "jobs", "Pod": "pods", "Workload": "kueue.x-k8s.io/workloads"}
_UID = "[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
_DIGEST = "[0-9a-f]{28,64}"


class Etcd:
    """A connection to the JSON gateway of a sandbox's etcd, for a `with` block."""

    def __init__(self, cluster: Cluster) -> None:
        flags = dict(flag.split("=", 1) for flag in cluster.processes["etcd"].argv[1:])
        url = f"{flags['--listen-client-urls']}/v3/kv"
        # There is no TLS, but a client without a context would spend time on making one.
        trust = cluster.kube.trust
        self._http = httpx.Client(base_url=url, verify=trust, trust_env=False, timeout=60)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._http.close()

    def revision(self) -> int:
        """Return a number that goes up with each write."""
        return int(self._call("range", {"key": _encoded(b"none")})["header"]["revision"])

    def count(self, kind: str) -> int:
        start, end = (_encoded(f"/registry/{_FOLDERS[kind]}{last}".encode()) for last in "/0")
        found = self._call("range", {"key": start, "range_end": end, "count_only": True})
        return int(found.get("count", 0))

    def put(self, objects: list[Obj]) -> None:
        puts = [{"key": _encoded(_key(o)), "value": _encoded(orjson.dumps(o))} for o in objects]
        self._call("txn", {"success": [{"request_put": put} for put in puts]})

    def _call(self, method: str, body: Obj) -> Obj:
        return self._http.post(method, content=orjson.dumps(body)).raise_for_status().json()


def _key(obj: Obj) -> bytes:
    meta = obj["metadata"]
    return f"/registry/{_FOLDERS[obj['kind']]}/{meta['namespace']}/{meta['name']}".encode()


def _encoded(data: bytes) -> str:
    return base64.b64encode(data).decode()


class Original:
    """Stored objects that belong together, and are all named after the first of them."""

    def __init__(self, *objects: Obj) -> None:
        self._name = objects[0]["metadata"]["name"]
        unversioned = [merged(obj, {"metadata": {"resourceVersion": None}}) for obj in objects]
        text = orjson.dumps(unversioned).decode()
        self._parts = re.split(f"({re.escape(self._name)}|{_UID}|{_DIGEST})", text)

    def copy(self, name: str) -> list[Obj]:
        """Return the objects under another name. They refer to each other as the originals do."""
        parts = self._parts.copy()
        fresh = {old: self._replacement(old, name) for old in set(parts[1::2])}
        parts[1::2] = [fresh[old] for old in parts[1::2]]
        return orjson.loads("".join(parts))

    def _replacement(self, old: str, name: str) -> str:
        if old == self._name:
            return name
        digest = hashlib.sha256(f"{name}/{old}".encode()).hexdigest()
        return str(uuid.UUID(digest[:32])) if "-" in old else digest[: len(old)]


def store(world: World, groups: Iterable[list[Obj]]) -> None:
    """Store groups of objects, each in one transaction, and wait until the API server has them.

    The API server is never left more than two transactions behind, or it would end its watches.
    """
    remaining, previous = iter(groups), []
    with Etcd(world.cluster) as etcd:
        while True:
            batch: list[Obj] = []
            while len(batch) < OBJECTS_AT_A_TIME and (group := next(remaining, None)):
                batch += group
            if batch:
                etcd.put(batch)
            for last in {obj["kind"]: obj for obj in previous}.values():
                _wait_until_cached(world, last)
            if not (previous := batch):
                return


def _wait_until_cached(world: World, obj: Obj) -> None:
    path = world.kube.path(obj)
    eventually(lambda: world.kube.request("GET", path, params={"resourceVersion": "0"}), 120)
