"""Follows the engine on a copy of a cluster, for the fake controllers and for the forecast."""

from collections.abc import Callable, Hashable

from pykueue.api.kinds import AnyKind
from pykueue.api.objects import Key
from pykueue.api.records.cluster import Pod
from pykueue.api.records.meta import Record
from pykueue.api.records.workload import Workload
from pykueue.core.decisions import Decision, Evict
from pykueue.core.observer import Observer
from pykueue.core.requests import Request
from pykueue.integrations.pods.deployment import deployment_key
from pykueue.planning.refused_requests import REFUSED_IN_THE_CLUSTER


def is_running(workload: Workload) -> bool:
    """Return whether a Workload has quota reserved and is to keep it.

    It may still wait for admission checks, which a plan cannot answer.
    """
    return workload.has_quota_reservation and not workload.must_release_quota


class PlanObserver(Observer):
    """Collects the changes that need a fake controller, and who was stopped by whom.

    A dict with None for values serves as a set that keeps its order, so plans are repeatable.
    """

    def __init__(self, is_replacement: Callable[[Workload], bool]) -> None:
        self.is_replacement = is_replacement
        self.warnings: dict[str, None] = {}
        # What the fake controllers have yet to look at.
        self.workloads: dict[Key, None] = {}
        self.ending_pods: dict[Key, None] = {}
        self.deployments: dict[Key, None] = {}
        self.stopped_uids: dict[str, None] = {}
        # By UID: each Workload as it was just after it first stopped running, and its preemptor.
        self.stopped: dict[str, Workload] = {}
        self.preemptors: dict[str, Workload] = {}
        # The name of each pod's Deployment, by the pod's UID, even once the pod is gone.
        self.deployment_of: dict[str, str] = {}

    def changed(self, kind: AnyKind, old: Record | None, new: Record | None) -> None:
        if isinstance(new, Workload) and new.has_quota_reservation:
            self.workloads[new.meta.key] = None
        if isinstance(old, Workload) and is_running(old):
            after = new if isinstance(new, Workload) else old._replace(admission=None)
            if not is_running(after):
                self.stopped_uids[old.meta.uid] = None
                if not (after.is_superseded or self.is_replacement(old)):
                    self.stopped.setdefault(old.meta.uid, after)
        if isinstance(new, Pod) and new.meta.deleting and not new.has_ended:
            self.ending_pods[new.meta.key] = None
        if isinstance(pod := new or old, Pod) and (key := deployment_key(pod)):
            self.deployments[key] = None
            _, deployment = key
            self.deployment_of[pod.meta.uid] = deployment

    def decision_written(self, decision: Decision) -> None:
        if isinstance(decision, Evict) and decision.preemption:
            self.preemptors.setdefault(decision.workload.meta.uid, decision.preemption.preemptor)

    def refused(self, request: Request, message: str) -> None:
        if REFUSED_IN_THE_CLUSTER in message:
            return  # The change that is planned is not the cause.
        self.warnings[f"a {request.kind.name} of the manager's would be refused: {message}"] = None

    def failed(self, key: Hashable, error: Exception) -> None:
        self.warnings[f"the manager could not handle {key}: {error!r}"] = None
