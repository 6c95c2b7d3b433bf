"""An in-memory cluster with a ProvisioningRequest check. The test plays the autoscaler."""

import contextlib

from pykueue.api.kinds import WORKLOAD
from pykueue.api.objects import clone, dig
from pykueue.api.provisioning import POD_TEMPLATE, PROVISIONING_REQUEST
from pykueue.api.times import format_time
from pykueue.core.requests import Outcome, Result
from tests import builders as b
from tests.engine.harness import Cluster, Strict

CLASS = "queued.example.com"
CONSUMES = "autoscaling.x-k8s.io/consume-provisioning-request"
PARAMETER = "provreq.kueue.x-k8s.io/"
MANAGED = {b.PREFIX + "managed": "true"}
REQUEST_API = PROVISIONING_REQUEST.api_version


def config(name="nodes", **spec):
    spec = {"provisioningClassName": CLASS} | spec
    return b.obj(b.KUEUE, "ProvisioningRequestConfig", name, spec=spec)


def check(name="nodes", config_name=None):
    ref = {"apiGroup": "kueue.x-k8s.io", "kind": "ProvisioningRequestConfig"}
    spec = {"controllerName": b.PREFIX + "provisioning-request"}
    spec["parameters"] = ref | {"name": config_name or name}
    return b.obj(b.KUEUE, "AdmissionCheck", name, spec=spec)


def checks(*names):
    """Return the field of a ClusterQueue that lists these checks, by name or as whole rules."""
    rules = [{"name": each} if isinstance(each, str) else each for each in names]
    return {"admissionChecksStrategy": {"admissionChecks": rules}}


def pod_set(name, count=1, **template):
    return {"name": name, "count": count, "template": b.template(**template)}


def name_of(obj):
    return obj["metadata"]["name"]


def uid(obj):
    return obj["metadata"]["uid"]


def controlled(obj, owner):
    """Return an object with a controller."""
    ref = {field: owner[field] for field in ("apiVersion", "kind")}
    ref |= {"name": name_of(owner), "uid": uid(owner), "controller": True}
    return obj | {"metadata": obj["metadata"] | {"ownerReferences": [ref]}}


class Tolerant(Strict):
    """Lets the API server refuse requests."""

    def refused(self, request, message):
        pass


class Autoscaled(Cluster):
    """Has the queue "main" behind the check "nodes". `spec` is that of the check's config."""

    def __init__(self, queue=None, observer=None, settings=None, **spec):
        self._lagging, self._held = (), []
        super().__init__(observer, **settings or {})
        self.create(config(**spec), check())
        self.queue(**{"cpu": 20} | checks("nodes") | (queue or {}))

    def open_requests(self):
        return self.api.all(PROVISIONING_REQUEST)

    def templates(self):
        return self.api.all(POD_TEMPLATE)

    def request_of(self, workload):
        """Return the one request that a Workload controls and that is not being deleted."""
        (only,) = (
            each
            for each in self.open_requests()
            if [o["uid"] for o in each["metadata"].get("ownerReferences", [])] == [uid(workload)]
            and "deletionTimestamp" not in each["metadata"]
        )
        return only

    def asked_for(self, request):
        """Return the template and the count of each of a request's pod sets."""
        stored = {name_of(each): each["template"] for each in self.templates()}
        return [
            (stored[e["podTemplateRef"]["name"]], e["count"]) for e in request["spec"]["podSets"]
        ]

    def say(self, request, message="", details=None, settle=True, **states):
        common = {"reason": "ByTest", "message": message}
        common["lastTransitionTime"] = format_time(self.now)
        have = {c["type"]: c for c in dig(self.get(request), "status", "conditions") or ()}
        have |= {kind: {"type": kind, "status": str(s)} | common for kind, s in states.items()}
        status = {"conditions": list(have.values()), "provisioningClassDetails": details}
        return self.patch(request, {"status": status}, settle=settle)

    def provide(self, workload, **details):
        return self.say(self.request_of(workload), "Nodes are up", details, Provisioned=True)

    def entry(self, workload, name="nodes"):
        """Return the state of one of a Workload's checks, as a record."""
        return next(each for each in self.record(workload).checks if each.name == name)

    def is_admitted(self, workload):
        return self.record(workload).may_run_pods

    def requeue(self, workload):
        """Evict a bare Workload, release its quota as its controller would, and let it back in."""
        self.patch(workload, {"spec": {"active": False}})
        self.release(workload)
        return self.patch(workload, {"spec": {"active": True}})

    def release(self, workload):
        conditions = [
            each | {"status": "False"} if each["type"] in ("QuotaReserved", "Admitted") else each
            for each in self.get(workload)["status"]["conditions"]
        ]
        self.patch(workload, {"status": {"admission": None, "conditions": conditions}})

    def writes_to(self, *kinds, since=0):
        """Return the verb and the name of each write to these kinds."""
        return [(w.verb, w.key[1]) for w in self.writes()[since:] if w.kind in kinds]

    def writes_after_restart(self):
        before = len(self.writes())
        self.restart()
        self.wait(1)
        return self.writes_to(*self.engine.kinds, since=before)

    @contextlib.contextmanager
    def lagging(self, *kinds):
        """Hold back the watch events of these kinds for the block. Responses still arrive."""
        self._lagging = kinds
        yield
        self._lagging = ()
        while self._held:
            self._deliver(*self._held.pop(0))
        self.settle()

    @contextlib.contextmanager
    def manager_down(self):
        """Keep all changes from the engine for the block, and then start a new one."""
        self._lagging = self.engine.kinds
        yield
        self._lagging, self._held = (), []
        self.restart()
        self.settle()

    def intercept(self, kind, verb, change):
        """Play a webhook. `change` edits a write's body, or returns why it is refused."""
        answer = self.api.answer

        def intercepted(request, now):
            is_chosen = request.kind is kind and getattr(request, "verb", "") == verb
            request = request._replace(body=clone(request.body)) if is_chosen else request
            if is_chosen and (refusal := change(request.body)):
                return Result(Outcome.REFUSED, message=refusal)
            return answer(request, now)

        self.api.answer = intercepted

    def stop_intercepting(self):
        del self.api.answer

    def status_writes(self, since=0):
        return len(self.writes_to(WORKLOAD, since=since))

    def _deliver(self, kind, obj, deleted):
        if kind in self._lagging:
            self._held.append((kind, obj, deleted))
        else:
            super()._deliver(kind, obj, deleted)
