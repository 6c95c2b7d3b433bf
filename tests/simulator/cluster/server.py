"""A model of the API server. e2e/simulator compares it with a real one."""

from collections import Counter, defaultdict
from typing import NamedTuple

from tests.simulator import devices, raw
from tests.simulator.cluster.field_owners import FieldOwners
from tests.simulator.cluster.rules import as_created, broken_rule, normalised

START = 1_800_000_000.0
_POLICY_FINALIZERS = {"Orphan": "orphan", "Foreground": "foregroundDeletion"}
_WITHOUT_GENERATION = ("Node", "Namespace", "ResourceClaim", "ResourceClaimTemplate")
# The answer to the deletion of one of these is the object, with no sign that it is gone.
_ANSWERED_WITH_THE_OBJECT = ("PodTemplate", *devices.KINDS)


class Call(NamedTuple):
    """A write, as the API server receives it."""

    verb: str  # create, patch (a JSON merge patch), apply (forced), bind or delete
    kind: str
    key: str
    body: dict
    subresource: str = ""
    field_manager: str = "kubectl"


class Change(NamedTuple):
    """A stored change. `old` is None for a creation, and `new` is None for a removal."""

    kind: str
    old: dict | None
    new: dict | None
    by: str


class Rejection(Exception):
    def __init__(self, code, message):
        super().__init__(message)
        self.code = code


def create(obj):
    return Call("create", obj["kind"], raw.key(obj), obj)


def patch(obj, change, subresource="", field_manager="kubectl"):
    """Return a merge patch that applies only while the object is at its present version."""
    guard = {"resourceVersion": obj["metadata"]["resourceVersion"]}
    body = change | {"metadata": change.get("metadata", {}) | guard}
    return Call("patch", obj["kind"], raw.key(obj), body, subresource, field_manager)


def delete(obj, policy="Background", **options):
    options |= {"preconditions": {"uid": raw.uid(obj)}, "propagationPolicy": policy}
    return Call("delete", obj["kind"], raw.key(obj), options)


class Server:
    """Stores objects, keeps every version as a watch event, and has the simulation's clock."""

    def __init__(self):
        self.now = START
        self.version = 0
        self.tables = defaultdict(dict)  # by kind and key
        self.events = defaultdict(list)  # by kind: each version, and whether it was the last
        self.by_uid = {}
        self.unserved = set()  # the kinds whose CRD is not installed
        self.listeners = []
        self.webhooks = lambda obj, old, by, subresource: obj
        self._incarnations = Counter()
        self._field_owners = defaultdict(FieldOwners)

    def get(self, kind, key):
        return self.tables[kind].get(key)

    def all(self, kind):
        return self.tables[kind].values()

    def follow(self, reference):
        """Return the object that an owner reference names, if it still exists."""
        return self.by_uid.get(reference["uid"])

    def timestamp(self, later=0):
        return raw.stamp(int(self.now + later))

    def send(self, call, by):
        """Carry out a call and return the body of the answer, or raise Rejection."""
        old = self.tables[call.kind].get(call.key)
        if call.verb == "create" and call.kind not in self.unserved:
            return self._create(call.body, old, by)
        if old is None:
            raise Rejection(404, "not found")
        expected = call.body.get("preconditions") or call.body.get("metadata") or {}
        for field in ("uid", "resourceVersion"):
            if field in expected and expected[field] != old["metadata"][field]:
                raise Rejection(409, "the object has been modified")
        if call.verb == "delete":
            return self._delete(old, call.body, by)
        if call.verb == "bind":
            return self._bind(old, call.body["target"]["name"], by)
        if call.subresource == "status":
            return self._write_status(old, call, by)
        change = {field: value for field, value in call.body.items() if field != "status"}
        new = normalised(raw.patched(old, change))
        return self._update(
            old, self._reviewed(new, old, by, call.subresource), by, call.subresource
        )

    def _reviewed(self, obj, old, by, subresource=""):
        return obj if by == raw.MANAGER else self.webhooks(obj, old, by, subresource)

    def _create(self, obj, old, by):
        obj = self._reviewed(obj, None, by)
        kind, name = obj["kind"], raw.key(obj).replace("/", "-")
        # UIDs do not depend on other objects, so a trace keeps its meaning when it is shrunk.
        meta = {"uid": f"uid-{name}-{self._incarnations[name]}-x"}
        meta["creationTimestamp"] = self.timestamp()
        if kind not in _WITHOUT_GENERATION:
            meta["generation"] = 1
        obj = as_created(obj | {"metadata": obj["metadata"] | meta})
        if rule := broken_rule(obj, None):
            raise Rejection(422, rule)
        if old is not None:
            raise Rejection(409, "already exists")
        self._incarnations[name] += 1
        return self._store(None, obj, by)

    def _bind(self, pod, node, by):
        if "nodeName" in pod["spec"] or raw.deleting(pod) or raw.gates(pod):
            raise Rejection(409, "the pod cannot be assigned to a node")
        change = {"spec": {"nodeName": node}}
        if any(each["type"] == "PodScheduled" for each in raw.conditions(pod)):
            others = [each for each in raw.conditions(pod) if each["type"] != "PodScheduled"]
            change["status"] = {"conditions": [*others, {"type": "PodScheduled", "status": "True"}]}
        return self._store(pod, raw.patched(pod, change), by)

    def _write_status(self, old, call, by):
        before, change = old.get("status") or {}, call.body["status"]
        if call.kind != "Workload":
            return self._update(old, old | {"status": raw.patched(before, change)}, by)
        owners = self._field_owners[raw.uid(old)]
        write = owners.apply if call.verb == "apply" else owners.patch
        status, successors = write(before, change, call.field_manager)
        metadata = old["metadata"] | {"managedFields": successors.managed_fields()}
        new = old | {"metadata": metadata, "status": status}
        stored = self._update(old, new, by, even_if_equal=not successors.same(owners, new == old))
        self._field_owners[raw.uid(old)] = successors
        return stored

    def _update(self, old, new, by, subresource="", even_if_equal=False):
        if new == old and not even_if_equal:
            return old
        if subresource != "resize" and (rule := broken_rule(new, old)):
            raise Rejection(422, rule)
        meta = new["metadata"]
        if raw.deleting(new) and not (raw.finalizers(new) or meta["deletionGracePeriodSeconds"]):
            self._remove(old, by)
            return new
        if "generation" in meta and _intent(new) != _intent(old):
            new = new | {"metadata": meta | {"generation": meta["generation"] + 1}}
        return self._store(old, new, by)

    def _delete(self, old, options, by):
        meta, is_pod = old["metadata"], old["kind"] == "Pod"
        finalizers = [
            each for each in raw.finalizers(old) if each not in _POLICY_FINALIZERS.values()
        ]
        if added := _POLICY_FINALIZERS.get(options["propagationPolicy"]):
            finalizers = (
                raw.finalizers(old) if added in raw.finalizers(old) else [*finalizers, added]
            )
        runs = is_pod and "nodeName" in old["spec"] and not raw.has_ended(old)
        grace = options.get("gracePeriodSeconds", raw.grace_period(old)) if runs else 0
        change = {"finalizers": finalizers or None, "deletionGracePeriodSeconds": grace}
        if not raw.deleting(old):
            change |= {"deletionTimestamp": self.timestamp(grace)}
            change |= {"generation": meta["generation"] + 1} if "generation" in meta else {}
        elif meta["deletionGracePeriodSeconds"]:
            if options.get("gracePeriodSeconds") != 0:
                return old  # only an explicit, shorter grace period changes anything
            change |= {"deletionTimestamp": self.timestamp()}
        new = raw.patched(old, {"metadata": change})
        if finalizers or grace:
            return old if new == old else self._store(old, new, by)
        self._remove(new if is_pod else old, by)
        if old["kind"] in _ANSWERED_WITH_THE_OBJECT:
            return self.events[old["kind"]][-1][0]
        return new if is_pod else {"kind": "Status", "metadata": {}, "status": "Success"}

    def _next_version(self, obj):
        self.version += 1
        return obj | {"metadata": obj["metadata"] | {"resourceVersion": str(self.version)}}

    def _store(self, old, new, by):
        new = self._next_version(new)
        self.tables[new["kind"]][raw.key(new)] = self.by_uid[raw.uid(new)] = new
        self._announce(new, Change(new["kind"], old, new, by))
        return new

    def _remove(self, last, by):
        old = self.tables[last["kind"]].pop(raw.key(last))
        del self.by_uid[raw.uid(old)]
        self._announce(self._next_version(last), Change(old["kind"], old, None, by))

    def _announce(self, obj, change):
        self.events[change.kind].append((obj, change.new is None))
        for listener in self.listeners:
            listener(change)


def _intent(obj):
    return obj.get("spec"), obj.get("value"), obj.get("template")
