"""The queues, flavors and nodes on which a log is replayed, before and after a change.

A log has the work of its own time, so a replay begins with empty queues. Whatever work the files
hold is left out, and so is the past usage of LocalQueues. Pods outside every queue stay on their
nodes, as those of a DaemonSet would.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from pykueue.api import names
from pykueue.api.kinds import CLUSTER_QUEUE, LOCAL_QUEUE, POD, RESOURCE_FLAVOR, WORKLOAD, AnyKind
from pykueue.api.objects import Key, Obj, merged
from pykueue.api.provisioning import POD_TEMPLATE, PROVISIONING_REQUEST
from pykueue.api.settings import Settings
from pykueue.api.syntax import quoted
from pykueue.engine.engine import Engine
from pykueue.explain.answer import did_you_mean
from pykueue.explain.capacity import all_provisioned_flavors
from pykueue.planning.cluster_copy import ClusterCopy
from pykueue.planning.cluster_files import ClusterFiles, PlanningError, SourcedObject
from pykueue.planning.phrases import counted, few
from pykueue.replay.devices import with_countable_mappings

_MARKS_OF_QUEUED_PODS = (
    names.QUEUE_LABEL,
    names.MANAGED,
    names.POD_SET_LABEL,
    names.WORKLOAD_ANNOTATION,
)
# The replay runs the jobs itself: their pods are ready at once, and it removes what has ended.
_DONE_BY_THE_REPLAY: dict[str, Any] = {
    "frameworks": ("batch/job",),  # With none, the engine would not read PriorityClasses.
    "external_frameworks": (),
    "job_kinds": (),
    "pods_ready": None,
    "retain_finished": None,
    "retain_deactivated": None,
}


class Setup(NamedTuple):
    """A cluster without work."""

    settings: Settings
    objects: dict[AnyKind, dict[Key, Obj]]
    version: int  # no object has a later resourceVersion
    now: float  # no object has a later time
    warnings: list[str]


def load_setups(
    files: ClusterFiles, change: ClusterFiles | None, now: float, namespace: str
) -> list[Setup]:
    """Return the setup of the files, and then the one after the change, if there is a change.

    The change is applied as `plan` applies it. It may also bring another Configuration.
    """
    kept, work = _without_work(files, files.items)
    left_out = "the log starts on empty queues, so the work that is there now is left out"
    warnings = [f"{left_out}: {_kinds_of(work)}"] if work else []
    files = replace(files, items=kept)
    copy = ClusterCopy(files, now, namespace)
    setups = [_setup_of(copy, warnings)]
    if change is None:
        return setups
    if change.configuration:
        gates = "" if "featureGates" in change.configuration.obj else files.feature_gates
        files = replace(files, configuration=change.configuration, feature_gates=gates)
        copy = ClusterCopy(files, now, namespace)
    kept, work = _without_work(files, change.items)
    copy.apply(kept)
    warnings = [f"only the log's jobs run, so these of -f are left out: {_kinds_of(work)}"]
    return [*setups, _setup_of(copy, warnings if work else [])]


def _without_work(
    files: ClusterFiles, items: Sequence[SourcedObject]
) -> tuple[list[SourcedObject], list[Obj]]:
    """Part the items into those to keep, and the objects of jobs, their Workloads and pods."""
    kinds = {(kind.group, kind.name) for kind in Engine(files.settings()).explained_kinds}
    kinds |= {(POD.group, POD.name), ("apps", "ReplicaSet")}
    kept, work = [], []
    for item in items:
        obj = item.obj
        is_work = (obj["apiVersion"].rpartition("/")[0], obj["kind"]) in kinds
        if not is_work or (obj["kind"] == POD.name and item.is_stored and not _is_queued(obj)):
            kept.append(item)
        elif obj["kind"] == WORKLOAD.name or (not item.is_stored and _is_queued(obj)):
            work.append(obj)  # A stored job or pod is counted by its Workload.
    return kept, work


def _is_queued(obj: Obj) -> bool:
    marks = (obj["metadata"].get(field) for field in ("labels", "annotations"))
    return any(key in each for each in marks if type(each) is dict for key in _MARKS_OF_QUEUED_PODS)


def _kinds_of(objects: Sequence[Obj]) -> str:
    kinds = [obj["kind"] for obj in objects]
    return ", ".join(counted(kinds.count(kind), kind) for kind in sorted(set(kinds)))


def _setup_of(copy: ClusterCopy, warnings: list[str]) -> Setup:
    objects = {kind: dict(table) for kind, table in copy.api.objects.items()}
    objects[LOCAL_QUEUE] = {key: obj | {"status": {}} for key, obj in objects[LOCAL_QUEUE].items()}
    for kind in (PROVISIONING_REQUEST, POD_TEMPLATE):
        objects[kind] = {}
    for name in _placed_on_new_nodes(copy):
        flavor = objects[RESOURCE_FLAVOR]["", name]
        objects[RESOURCE_FLAVOR]["", name] = merged(flavor, {"spec": {"topologyName": None}})
    settings = with_countable_mappings(replace(copy.engine.settings, **_DONE_BY_THE_REPLAY))
    warnings = [*warnings, *copy.notes, *copy.observer.warnings, *_not_simulated(copy)]
    return Setup(settings, objects, copy.api.version, copy.now, warnings)


def _placed_on_new_nodes(copy: ClusterCopy) -> list[str]:
    """Return the flavors with a Topology whose nodes an autoscaler brings. No replay has those."""
    store = copy.engine.store
    flavors = (store.get(RESOURCE_FLAVOR, ("", n)) for n in sorted(all_provisioned_flavors(store)))
    return [flavor.meta.name for flavor in flavors if flavor and flavor.topology]


def _not_simulated(copy: ClusterCopy) -> Iterator[str]:
    queues, pods_ready = copy.engine.store.all(CLUSTER_QUEUE), copy.engine.settings.pods_ready
    if checks := {check for queue in queues for check in queue.spec.checks}:
        yield f"admission checks are taken to pass at once, so real waits are longer: {few(checks)}"
    if flavors := _placed_on_new_nodes(copy):
        yield f"the autoscaler is taken to bring nodes that fit any topology: flavor {few(flavors)}"
    if pods_ready and pods_ready.block_admission:
        yield "waitForPodsReady.blockAdmission delays nothing here, as pods are ready at once"
    if copy.left_out:
        yield f"left out, as the manager does not queue or read the kind: {few(copy.left_out, 10)}"


class QueueFinder:
    """Finds the LocalQueues that a log names, so that each job has the same one in every setup."""

    def __init__(self, setups: Sequence[Setup], default: str | None, namespace: str) -> None:
        """`default` is for jobs that name none, and `namespace` decides among equal names."""
        self._known = [sorted(setup.objects[LOCAL_QUEUE]) for setup in setups]
        self._default, self._namespace = default, namespace
        self._all = {f"{namespace}/{name}" for keys in self._known for namespace, name in keys}
        if not self._all:
            raise PlanningError("There is no LocalQueue to submit jobs to. Add one to --from.")
        if default and not self._matches(default):
            known = self._all if "/" in default else {each.partition("/")[2] for each in self._all}
            ending = did_you_mean(default, known)
            raise PlanningError(f"--queue: there is no LocalQueue {quoted(default)}{ending}")

    def find(self, text: str) -> Key:
        """Return the key for NAME, NAMESPACE/NAME or no name. That LocalQueue may not exist."""
        namespace, _, name = text.rpartition("/")
        if not name and self._default:
            return self.find(self._default if "/" in self._default else text + self._default)
        matches = self._matches(text)
        if len(matches) > 1:
            matches = [key for key in matches if name and key[0] == self._namespace] or matches
        if len(matches) > 1:
            listed = few(("/".join(key) for key in matches), 5)
            subject = f"named {quoted(name)}" if name else "for jobs that name none"
            remedy = "Write NAMESPACE/NAME, or pass -n" if name else "Choose one with --queue"
            raise PlanningError(f"There are several LocalQueues {subject}: {listed}. {remedy}.")
        if matches:
            return matches[0]
        # The namespace decides which other LocalQueues the reason for leaving a job out suggests.
        spaces = {each.partition("/")[0] for each in self._all}
        return namespace or (spaces.pop() if len(spaces) == 1 else self._namespace), name

    def _matches(self, text: str) -> list[Key]:
        """Return the LocalQueues that a text may mean, from the first setup that has any."""
        namespace, _, name = text.rpartition("/")
        for keys in self._known:
            if found := [k for k in keys if namespace in ("", k[0]) and name in ("", k[1])]:
                return found
        return []
