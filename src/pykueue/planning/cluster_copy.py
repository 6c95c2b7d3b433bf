"""A cluster rebuilt in memory from files, to which manifests can be applied.

An object with a UID came from a cluster, and is pruned and stored with its status, without defaults
or webhooks. An object without one is a manifest, and goes the way of `kubectl apply`. All stored
objects are loaded before the engine starts, as a manager lists everything before it decides.

After the constructor and after `apply`, the copy is at rest: neither the engine nor the fake
controllers have anything more to do.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from itertools import count, groupby
from typing import TypeVar

from pykueue.api import names
from pykueue.api.conversion import ConversionError, convert
from pykueue.api.kinds import (
    ADMISSION_CHECK,
    DEVICE_KINDS,
    NAMESPACE,
    NODE,
    POD,
    RESOURCE_CLAIM_TEMPLATE,
    WORKLOAD,
    AnyKind,
)
from pykueue.api.objects import Key, Obj, dig, merged
from pykueue.api.provisioning import PROVISIONING_KINDS
from pykueue.api.quantity import QuantityError
from pykueue.api.records.meta import Meta
from pykueue.api.records.workload import ADMITTED, EVICTED, Workload
from pykueue.api.settings import DeviceMapping
from pykueue.api.syntax import at, dns_label_fault
from pykueue.api.validation.own_annotations import stray_key_warnings
from pykueue.api.volumes import PERSISTENT_VOLUME_CLAIM
from pykueue.core.requests import Request, Result
from pykueue.core.slices import replaced_slice
from pykueue.core.view import WORKLOADS_BY_OWNER, Unwatched
from pykueue.integrations.kinds.kind import MalformedJob
from pykueue.integrations.pods.serving_objects import DEPLOYMENT
from pykueue.integrations.templates import same_fields
from pykueue.planning import fake_controllers
from pykueue.planning.applying import (
    STORED_VERSION,
    ApiRefusal,
    applied,
    is_kueue_kind,
    require_types,
    typos,
)
from pykueue.planning.arrival import TICK
from pykueue.planning.cluster_files import ClusterFiles, PlanningError, SourcedObject
from pykueue.planning.device_rules import changes_immutable_spec, device_faults, selector_warnings
from pykueue.planning.in_memory_api import key_of
from pykueue.planning.in_memory_cluster import SETTLING_SECONDS, DoesNotSettle, InMemoryCluster
from pykueue.planning.kind_names import KindChecker
from pykueue.planning.label_advice import misplaced_keys
from pykueue.planning.missing_kinds import unwatched_kinds
from pykueue.planning.object_pruner import ObjectPruner
from pykueue.planning.occupants import Occupants
from pykueue.planning.plan_observer import PlanObserver
from pykueue.planning.pod_evictions import PodEvictions
from pykueue.planning.pruning import REQUIRED
from pykueue.planning.refused_requests import RefusedRequests

T = TypeVar("T")

_MAX_ROUNDS = 1000
# A Deployment's pods are replaced only if one of these fields of the pruned template changes.
_ROLLOUT_FIELDS = (
    "containers",
    "initContainers",
    "resources",
    "nodeSelector",
    "tolerations",
    "affinity",
)


class ClusterCopy(InMemoryCluster):
    """The engine, an in-memory API server and the fake controllers, filled from files."""

    replaces_templates = False  # An edit of a claim template deletes it and creates it anew.

    def __init__(self, files: ClusterFiles, now: float, namespace: str = "default") -> None:
        """Load the stored objects, and then apply the manifests in order.

        `now` counts only if the files give no time. `namespace` is for objects that name none.
        """
        self.observer, self.notes = PlanObserver(self._is_replacement), files.notes()
        self.unwatched = unwatched_kinds(files.missing_kinds())
        super().__init__(files.settings(), files.start_time(now), self.observer)
        self._device_items = [i for i in files.items if _is_of(i.obj, DEVICE_KINDS)]
        self.left_out: Counter[str] = Counter()  # objects that the engine does not watch, by kind
        self.occupants = Occupants(self)
        self.evictions = self.new_evictions()
        self.namespace, self._serial = namespace, count(1)
        self._pruner = ObjectPruner(self.engine.settings)
        self._kind_checker = KindChecker(self.engine.kinds)
        stored = [item for item in files.items if item.is_stored]
        uids = {str(item.obj["metadata"]["uid"]) for item in stored if self.kind_of(item.obj)}
        for item in stored:
            self._load(item, uids)
        self._admissions_with_pods = self._admissions_shown_in(files)
        self._deployments = fake_controllers.FakeDeploymentController(self, self._create_pod)
        self.api.exact_times = True
        self.restart()
        self._refused = RefusedRequests(self.engine.store)
        self.now += TICK
        self.run(patience=0)
        self.apply(item for item in files.items if not item.is_stored)

    def map_devices(self, mappings: Mapping[str, tuple[DeviceMapping, ...]]) -> None:
        """Restart the manager with other `deviceClassMappings`, for which it may watch more."""
        unread = [item for item in self._device_items if self.kind_of(item.obj) is None]
        self._settings = replace(self._settings, device_mappings=mappings)
        self.restart()
        self.occupants.show_stand_ins()
        for item in unread:
            if item.is_stored:
                self._load(item, set())
            elif kind := self.kind_of(item.obj):
                self._put(kind, item)
        self._tick()

    def answer(self, request: Request) -> Result:
        return self._refused.answer(request) or super().answer(request)

    def shows_pods(self, workload: Workload) -> bool:
        """Say whether the files show the pods of a Workload's admission, which the copy cannot."""
        admitted_at = workload.true_since(ADMITTED)
        return (workload.meta.uid, admitted_at) in self._admissions_with_pods

    def _admissions_shown_in(self, files: ClusterFiles) -> set[tuple[str, float | None]]:
        """Return the UID and the time of each admission whose pods the files show.

        A snapshot of a whole cluster has every pod. Other files are taken to have all the pods of
        a namespace if they have a live one that kube-scheduler has seen.
        """
        store = self.engine.store
        is_whole = files.taken_at and store.get(NAMESPACE, ("", "kube-system"))
        seen = (pod for pod in store.all(POD) if (pod.node or pod.problem) and not pod.has_ended)
        namespaces = {pod.meta.namespace for pod in seen}
        return {
            (workload.meta.uid, workload.true_since(ADMITTED))
            for workload in store.all(WORKLOAD)
            if is_whole or workload.meta.namespace in namespaces
        }

    def apply(self, items: Iterable[SourcedObject]) -> list[tuple[AnyKind, Key]]:
        """Apply manifests in order, and return the kinds and keys of those that the engine watches.

        All that follows from one is decided before the next. Only the writes that inform wait until
        the end, as they need time to pass. Raise PlanningError if a manifest would be refused.
        """
        touched = []
        for kind, batch in groupby(items, key=lambda item: self.kind_of(item.obj)):
            if kind is NODE:
                self.occupants.add_stand_ins()
            before = list(self.engine.store.all(NODE)) if kind is NODE else []
            touched += [found for item in batch if (found := self._apply(item))]
            # kubectl is done with a series of nodes before the first of their pods has gone.
            self.evictions.evict_for_taints(before)
        self.run()
        return touched

    def new_evictions(self) -> PodEvictions:
        """Return a record of removed pods that starts afresh."""
        return PodEvictions(self, self.occupants, self._tick)

    def _tick(self) -> None:
        """Let the engine decide what follows from a change, as a moment of its own."""
        self.now += TICK
        self.run(patience=0)

    def _apply(self, item: SourcedObject) -> tuple[AnyKind, Key] | None:
        self.now += TICK
        kind = self._kind(item, as_stored=False)
        if kind is None:
            return None
        key, old, new = self._put(kind, item)
        meta = Meta.parse(old or new)
        # An elastic job can be resized through its child.
        for uid in meta.uid, meta.controller and meta.controller.uid:
            for workload in self.engine.store.find(WORKLOADS_BY_OWNER, uid):
                self.observer.workloads[workload.meta.key] = None
        if kind is DEPLOYMENT:
            before, after = (dig(each, "spec", "template", "spec") for each in (old, new))
            if before and after and not same_fields(before, after, _ROLLOUT_FIELDS):
                self._deployments.roll_out(key)
            self.observer.deployments[key] = None
        self.run(patience=0)
        return kind, key

    def _put(self, kind: AnyKind, item: SourcedObject) -> tuple[Key, Obj | None, Obj]:
        """Store what a manifest gives, and return its key, the object before, and the new one."""
        with _errors_about(item):
            manifest = self._named(kind, item.obj)
            require_types(manifest)
            self._pruned(manifest, whole=False)
            self._warn(manifest, typos(manifest))
            self._warn(manifest, stray_key_warnings(manifest, None))  # Pruning drops those keys.
            if kind in self.engine.reviewed_kinds:
                self._warn(manifest, misplaced_keys(manifest))
            key = key_of(manifest)
            old = self.api.get(kind, key)
            # Pruned like the stored object, or each would look like a change of the other.
            new = self._pruned(applied(manifest, old, self.engine.settings), whole=True)
            may_replace = self.replaces_templates and kind is RESOURCE_CLAIM_TEMPLATE
            if old and may_replace and changes_immutable_spec(kind, new, old):
                self.api.delete(kind, key, self.now)
                return self._put(kind, item)
            if faults := list(device_faults(kind, new, old)):
                raise ApiRefusal(*faults)
            self._warn(new, selector_warnings(kind, new))
            new = self._reviewed(kind, new, old)
            self._store(kind, self._as_its_controller_leaves_it(kind, new, old))
        return key, old, new

    def run(self, patience: float = SETTLING_SECONDS) -> None:
        """Run the engine and the fake controllers in turn, until neither changes anything."""
        try:
            for _ in range(_MAX_ROUNDS):
                self.settle(patience=patience)
                self.requests.clear()
                version = self.api.version
                freed = [self.occupants.forget(uid) for uid in _drain(self.observer.stopped_uids)]
                self._run_fake_controllers()
                if self.api.version == version and not any(freed):
                    return
        except DoesNotSettle:
            pass
        raise PlanningError("The cluster would not come to rest: Workloads keep being evicted.")

    def _run_fake_controllers(self) -> None:
        """Give each fake controller one turn, on the objects that the observer saw change."""
        store, observer = self.engine.store, self.observer
        for key in _drain(observer.ending_pods):
            if pod := store.get(POD, key):
                fake_controllers.remove_pod(self, pod)
        changed = _drain(observer.workloads)
        stopping = dict.fromkeys(filter(self._is_stopping, changed))
        for key in changed:
            workload = store.get(WORKLOAD, key)
            if workload is None or self._is_replacement(workload):
                continue  # A replacement has no pods of its own.
            if key in stopping:
                fake_controllers.stop_pods(self, workload)
            elif workload.is_elastic:
                fake_controllers.remove_surplus_pods(self, workload)
        if stopping:
            self.settle(patience=0)
        for key in stopping:
            workload = store.get(WORKLOAD, key)
            if workload and self._is_stopping(key):
                fake_controllers.report_stopped(self, workload)
        for key in _drain(observer.deployments):
            self._deployments.sync(key)

    def _is_replacement(self, workload: Workload) -> bool:
        return replaced_slice(workload, self.engine.store) is not None

    def _is_stopping(self, key: Key) -> bool:
        """Return whether a Workload has quota reserved, and waits for its pods to stop."""
        workload = self.engine.store.get(WORKLOAD, key)
        if workload is None or not workload.has_quota_reservation:
            return False
        owner = self.engine.workloads.context(workload, self.engine.store, self.now).owner
        return workload.is_true(EVICTED) or bool(owner and (owner.outdated or owner.on_hold))

    def _kind(self, item: SourcedObject, as_stored: bool) -> AnyKind | None:
        """Return an object's kind, or None if the engine does not watch it. Raise for a typo.

        A stored object outside Kueue's group may be in any version, since a dump has the one that
        its server prefers.
        """
        obj = item.obj
        if fault := self._kind_checker.fault(obj["apiVersion"], obj["kind"], any_version=as_stored):
            raise item.fault(f"{'is malformed' if as_stored else 'would be refused'}: {fault}")
        kind = self.kind_of(obj)
        # Devices are saved even where no class is mapped, so that mappings can be planned.
        if kind is None and not (as_stored and _is_of(obj, DEVICE_KINDS)):
            self.left_out[obj["kind"]] += 1
        return kind

    def _load(self, item: SourcedObject, uids: set[str]) -> None:
        """Store an object that came from a cluster. `uids` are those of all such objects."""
        if kind := self._kind(item, as_stored=True):
            obj, faults = self._pruner.prune(item.obj)
            if namespace := dig(obj, "metadata", "namespace"):
                faults += at("metadata.namespace", dns_label_fault(namespace))
            if faults:
                raise item.fault(f"is malformed: {faults[0]}. Mend it, or take it out of the file.")
            with _errors_about(item):
                obj = self._named(kind, obj)
                obj = convert(obj, STORED_VERSION) if is_kueue_kind(obj) else obj
                obj["metadata"].setdefault("generation", 1)
                self._store(kind, _without_missing_owners(obj, uids) if kind is WORKLOAD else obj)
        if kind is WORKLOAD:
            self.observer.workloads[key_of(obj)] = None

    def _pruned(self, manifest: Obj, whole: bool) -> Obj:
        """Return a manifest pruned, or raise ApiRefusal for a wrong type or a missing field.

        Unless the manifest is `whole`, a missing field is no fault, as the stored object may have
        it.
        """
        kept, faults = self._pruner.prune(manifest)
        if faults := [fault for fault in faults if whole or fault.message != REQUIRED]:
            raise ApiRefusal(*faults)
        return kept

    def _named(self, kind: AnyKind, obj: Obj) -> Obj:
        """Return an object with a name and a namespace, and create that namespace if need be."""
        metadata = obj["metadata"]
        name = metadata.get("name") or f"{metadata['generateName']}{next(self._serial):05}"
        namespace = (metadata.get("namespace") or self.namespace) if kind.namespaced else None
        if isinstance(namespace, str) and not self.api.get(NAMESPACE, ("", namespace)):
            bare = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace}}
            self._store(NAMESPACE, bare)
        return merged(obj, {"metadata": {"name": name, "namespace": namespace}})

    def _store(self, kind: AnyKind, obj: Obj) -> None:
        """Put an object into the API server, or raise if it cannot be parsed into a record."""
        if kind is NAMESPACE:
            obj = merged(
                obj, {"metadata": {"labels": {names.NAMESPACE_NAME_LABEL: obj["metadata"]["name"]}}}
            )
        identity = {"uid": "", "resourceVersion": "0", "creationTimestamp": None}
        # The engine would skip an object that it cannot parse, but the user should hear of it.
        kind.parse(obj | {"metadata": identity | obj["metadata"]})
        self.api.put(kind, obj, self.now)

    def _as_its_controller_leaves_it(self, kind: AnyKind, new: Obj, old: Obj | None) -> Obj:
        """Return a new AdmissionCheck or claim as if its absent controller had acted."""
        is_new_check = kind is ADMISSION_CHECK and old is None
        if is_new_check and self._is_activated_elsewhere(dig(new, "spec", "controllerName")):
            self._warn(new, ["its controller is taken to make it active"])
            return new | {"status": {"conditions": [{"type": "Active", "status": "True"}]}}
        if kind is PERSISTENT_VOLUME_CLAIM and old is None and not dig(new, "spec", "volumeName"):
            # No provisioner runs here. A claim of an unknown class keeps no pod waiting.
            return new | {"spec": (new.get("spec") or {}) | {"storageClassName": "(provisioned)"}}
        return new

    def _is_activated_elsewhere(self, controller: str) -> bool:
        """Say whether a check's controller runs in the cluster, and cannot do so in the copy."""
        if controller == names.PROVISIONING_REQUEST_CONTROLLER:
            causes = set(map(self.unwatched.get, PROVISIONING_KINDS))
            return Unwatched.NOT_LISTED in causes and Unwatched.NO_CRD not in causes
        return controller != names.MULTIKUEUE_CONTROLLER

    def _reviewed(self, kind: AnyKind, obj: Obj, old: Obj | None) -> Obj:
        """Return an object as the webhooks leave it, or raise ApiRefusal."""
        result = self.run_webhooks(kind, obj, old)
        if result.faults:
            raise ApiRefusal(*result.faults)
        if kind is not POD:
            self._warn(result.obj, result.warnings)
        return result.obj

    def _warn(self, obj: Obj, warnings: Iterable[str]) -> None:
        subject = f"{obj['kind']} {obj['metadata']['name']}"
        self.observer.warnings |= dict.fromkeys(f"{subject}: {warning}" for warning in warnings)

    def _create_pod(self, pod: Obj) -> None:
        with _errors_about(SourcedObject(pod, "a Deployment's pod")):
            self._store(POD, self._reviewed(POD, pod, None))


@contextmanager
def _errors_about(item: SourcedObject) -> Iterator[None]:
    """Turn what goes wrong with an object into a PlanningError that names it and its file."""
    try:
        yield
    except ApiRefusal as refusal:
        raise item.fault(f"would be refused: {refusal}") from None
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise item.fault(
            f"is malformed: {_cause(error)}. Check it with `kubectl explain`."
        ) from error


def _cause(error: Exception) -> str:
    """Word an error for the user, to whom Python's own messages would mean nothing."""
    if isinstance(error, KeyError):
        return f"{error} is missing"
    ours = isinstance(error, ConversionError | MalformedJob | QuantityError)
    return str(error) if ours else "its fields do not agree with each other"


def _is_of(obj: Obj, kinds: Iterable[AnyKind]) -> bool:
    group = obj["apiVersion"].rpartition("/")[0]
    return any((group, obj["kind"]) == (kind.group, kind.name) for kind in kinds)


def _drain(keys: dict[T, None]) -> list[T]:
    drained = list(keys)
    keys.clear()
    return drained


def _without_missing_owners(workload: Obj, uids: set[str]) -> Obj:
    """Return a Workload that keeps its place even if its job is not in the files.

    The engine would finish it as an orphan. So its owners move to an API group that no integration
    serves. They keep their kinds and names, by which the plan refers to the Workload.
    """
    owners = workload["metadata"].get("ownerReferences") or []
    main = [owner for owner in owners if owner["kind"] != "Pod"] or owners
    if not main or any(owner["uid"] in uids for owner in main):
        return workload
    absent = [owner | {"apiVersion": "absent/v1"} for owner in owners]
    marks = {"annotations": {names.GROUP_WORKLOAD_ANNOTATION: None}, "ownerReferences": absent}
    return merged(workload, {"metadata": marks})
