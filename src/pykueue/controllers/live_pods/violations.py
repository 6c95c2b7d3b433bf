"""Finds the live pods that charging cannot put right.

Excess is normally charged and left alone, even past the quota, because sidecars, resizes and
replacement pods are legitimate. A pod is a violation, which `enforcement.py` stops, only in these
cases:

- Its Workload has no quota or does not exist, so there is nothing to charge it to.
- Its job is suspended, or has ended or gone while the Workload must release its quota, and nobody
  has stopped the pod. It would keep that quota from being released.
- It has outlived its elastic job behind the gate. It would never start, and so never end.
- It has no slot, it does not belong to the Workload's job, and the queue is past its limits.
- It has grown by more than its ClusterQueue could ever grant.

The first four cases leave out the pods that another controller is responsible for, such as those
of an external framework, and the pods that the pod integration queues and stops itself.

Deleting a job's own surplus pods would only make its controller create others. So `too_many_pods`
has the whole Workload deactivated instead, if the queue is past its limits and the job runs more
than twice the admitted number. A surge needs no more than that. A child Job never surges, so for
its pods one too many is enough: someone has edited that Job, or added one.

For example, a Job with one slot runs two pods, because a user has taken the first out of the Job.
While the queue has quota for both, both are charged and neither is a violation. If the quota is
then lowered to one pod, the fourth case applies to the pod that was taken out.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from pykueue.api import names
from pykueue.api.kinds import LOCAL_QUEUE, POD
from pykueue.api.objects import Key
from pykueue.api.records.cluster import Pod
from pykueue.api.records.meta import OwnerReference
from pykueue.api.records.workload import Workload
from pykueue.api.settings import Settings
from pykueue.controllers.live_pods import ray_upgrades
from pykueue.controllers.live_pods.charges import Charges
from pykueue.controllers.live_pods.excess import LivePodShape, is_charged
from pykueue.controllers.live_pods.job_states import is_running, is_stopping
from pykueue.controllers.live_pods.limits import beyond_any_quota, is_overdrawn
from pykueue.core.requests import Read, Write
from pykueue.core.turns import sorted_in_turns, yielding
from pykueue.core.view import WORKLOADS_BY_CONTROLLER, View
from pykueue.integrations.jobs.ended_parents import has_ended_parent
from pykueue.integrations.kinds.batch import JOB
from pykueue.integrations.managed import asks_to_be_queued, in_managed_namespace
from pykueue.integrations.ownership import GenericJob, Ownership
from pykueue.integrations.pod_buckets import Pods
from pykueue.integrations.pods.workload_pods import workload_key
from pykueue.lifecycle.status_builder import TooManyPods

# Controllers get their turn first, since a pod that we delete may count as a failure of its job.
SHORT_DELAY = 5  # seconds, for a pod that no controller will stop
LONG_DELAY = 120  # seconds, for a pod that its controller should have stopped

_PODS_TO_READ = 16
_NO_QUOTA = "The pod has no admission: its Workload {} holds no quota"
_LEFT_RUNNING = "The job of its Workload {} is stopped or gone, and nobody has stopped the pod"
_LEFT_GATED = "The job of its Workload {} has ended or gone, so the pod would stay gated for ever"
_SURPLUS = "The pod is beyond the number that {} was admitted for, and its queue has no quota left"


class Violation(NamedTuple):
    """Pods that must be stopped, and the message of the event that says why."""

    pods: Pods
    message: str
    delay: int = SHORT_DELAY  # for how many seconds it must last before a pod is stopped


class ViolationFinder:
    """Checks the live pods of one Workload at a time. It keeps no state and writes nothing."""

    def __init__(
        self, ownership: Ownership, charges: Charges, settings: Settings, view: View
    ) -> None:
        self._ownership, self._settings, self._view = ownership, settings, view
        self._charges, self._live_pods = charges, charges.live_pods

    def find(self, key: Key, workload: Workload | None) -> Iterator[Violation]:
        """Yield the violations among the pods that count for `key`. The Workload may be absent.

        No pod is in two of them.
        """
        if workload is None or not workload.has_quota_reservation:
            yield from self._without_quota(key, workload)
            return
        violations = list(self._oversized(workload))
        if self._is_ours(workload):
            violations = _overridden(self._foreign_surplus(workload), violations)
            violations = _overridden(self._left_running(workload), violations)
            violations = _overridden(self._left_gated(workload), violations)
        yield from violations

    def too_many_pods(self, workload: Workload) -> TooManyPods | None:
        """Return the grounds to deactivate a Workload whose job runs far too many pods, if any."""
        key, admission = workload.meta.key, workload.admission
        if not (admission and workload.may_run_pods and self._surplus(workload)):
            return None
        job = self._job(workload)
        if not (job and is_running(job)):
            return None
        own = self._running(key).where(lambda pod: self._belongs_to(pod, job))
        sizes = {each.name: each.count for each in admission.assignments}
        if workload.is_elastic:  # The admission of a slice that has shrunk keeps the old numbers.
            sizes = {p.name: min(p.count, sizes.get(p.name, 0)) for p in workload.pod_sets}
        admitted = sum(sizes.values())
        # Each entry has some pods, the number that was admitted, and the number that is tolerated.
        counts = [(own, admitted, 2 * admitted)]
        from_children = own.where(lambda pod: _is_from_child_job(pod, job))
        by_pod_set = from_children.split(lambda pod: LivePodShape.of(pod).pod_set)
        for name, size in sizes.items():
            if pods := by_pod_set.get(name):
                counts.append((pods, size, size))
        for pods, count, limit in counts:
            if len(pods) > limit:
                message = (
                    f"running {len(pods)} pods where {count} were admitted, past its queue's quota"
                )
                return TooManyPods(
                    message,
                    since=_by_age(pods)[limit].meta.created_at,
                    evidence=self.oldest_pod_reads(workload),
                )
        return None

    def outgoing_clusters(self, workload: Workload) -> list[Write]:
        """Return the deletions that end a RayService's upgrade for which there is no quota."""
        job = self._job(workload) if workload.may_run_pods and self._surplus(workload) else None
        if not (job and is_running(job)):
            return []
        return ray_upgrades.deletions(job, workload, self._view, self._settings)

    def oldest_pod_reads(self, workload: Workload) -> tuple[Read, ...]:
        """Return reads of a Workload's oldest pods, which may be gone without our having seen it.

        A count that includes both such a pod and its replacement would be too high.
        """
        pods = _by_age(self._running(workload.meta.key))[:_PODS_TO_READ]
        return tuple(Read(POD, *pod.meta.key, basis=workload.meta.resource_version) for pod in pods)

    def _without_quota(self, key: Key, workload: Workload | None) -> Iterator[Violation]:
        """Yield the pods that run although their Workload has no quota or does not exist."""
        view = self._view
        for pods, ancestors in self._pods_by_origin(key):
            meta, owner = pods.first.meta, pods.first.meta.controller
            if not in_managed_namespace(meta, view.get, self._settings):
                return
            if workload is None:
                ours = owner is None or bool(ancestors) or self._ownership.watches(owner)
            else:  # Where all pods are queued, one without an owner has bypassed the queue.
                ours = self._is_ours(workload) or (owner is None and self._queues_all(key[0]))
            if ours and not (ancestors and self._may_run(ancestors[-1])):
                late = is_stopping(ancestors[0]) if ancestors else self._is_unknown(owner)
                message = _NO_QUOTA.format(key[1])
                yield Violation(pods, message, LONG_DELAY if late else SHORT_DELAY)

    def _may_run(self, job: GenericJob) -> bool:
        """Return whether a job's pods are to be left alone although their Workload has no quota.

        They are if the job is running and queued, as its integration is about to suspend it. A
        running job that is not queued needs no quota, unless all work in its namespace does.
        """
        meta = job.record.meta
        has_workload = bool(self._view.find(WORKLOADS_BY_CONTROLLER, meta.uid))
        queued = has_workload or asks_to_be_queued(meta, self._settings)
        return is_running(job) and (queued or not self._queues_all(meta.namespace))

    def _queues_all(self, namespace: str) -> bool:
        """Return whether work in a namespace is queued even if it names no queue."""
        default = self._view.get(LOCAL_QUEUE, (namespace, names.DEFAULT_LOCAL_QUEUE))
        return default is not None or self._settings.manage_jobs_without_queue_name

    def _left_running(self, workload: Workload) -> Iterator[Violation]:
        """Yield the pods that still use a Workload's quota after its job has stopped or gone."""
        job, key = self._job(workload), workload.meta.key
        suspended = job is not None and job.kind.is_suspended(job.record.body)
        if not (suspended or (workload.must_release_quota and not (job and is_running(job)))):
            return
        for pods, ancestors in self._pods_by_origin(key):
            owner = pods.first.meta.controller
            delay = LONG_DELAY if (ancestors and job) or self._is_unknown(owner) else SHORT_DELAY
            if owner is None and workload.must_release_quota:
                delay = 0
            message = _LEFT_RUNNING.format(key[1])
            # A gated pod has no work to lose. But a Job would count its deletion as a failure.
            is_harmless = workload.is_elastic and owner is not None and not JOB.is_kind_of(owner)
            started = pods.where(is_charged) if is_harmless else pods
            yield Violation(pods - started, message)
            yield Violation(started, message, delay)

    def _left_gated(self, workload: Workload) -> Iterator[Violation]:
        """Yield the gated pods that belong to no job, once a slice's own job no longer runs."""
        if not workload.is_elastic or ((job := self._job(workload)) and is_running(job)):
            return
        for pods, ancestors in self._pods_by_origin(workload.meta.key):
            if not ancestors and (gated := pods.where(lambda p: names.ELASTIC_GATE in p.gates)):
                yield Violation(gated, _LEFT_GATED.format(workload.meta.name))

    def _foreign_surplus(self, workload: Workload) -> Iterator[Violation]:
        """Yield the newest pods that are not of the Workload's job, as many as are surplus."""
        key, job = workload.meta.key, self._job(workload)
        if not (surplus := self._surplus(workload)):
            return
        groups = (pods for pods, _ in self._pods_by_origin(key))
        foreign = Pods.joined(pods for pods in groups if not self._belongs_to(pods.first, job))
        for pod in _by_age(foreign.where(is_charged))[-surplus:]:
            yield Violation(foreign.only(pod), _SURPLUS.format(workload.job_name))

    def _surplus(self, workload: Workload) -> int:
        """Return how many pods are beyond the slots, not counting terminating ones.

        Return 0 while the queue is within its limits, since the pods are then only charged.
        """
        key = workload.meta.key
        excess = self._live_pods.excess(key)
        queue = self._charges.quota_of(workload) if excess.surplus_pods else None
        if queue is None or not is_overdrawn(queue, excess.usage):
            return 0
        terminating = len(self._live_pods.select(key).where(lambda pod: pod.meta.deleting))
        return max(0, excess.surplus_pods - terminating)

    def _oversized(self, workload: Workload) -> Iterator[Violation]:
        """Yield the pods that have grown by more than their ClusterQueue could ever grant."""
        key = workload.meta.key
        growth = self._live_pods.excess(key).growth
        if growth and (queue := self._charges.quota_of(workload)):
            amounts = {shape: beyond_any_quota(queue, growth[shape], workload) for shape in growth}
            if not any(amounts.values()):
                return
            for shape, pods in self._running(key).split(LivePodShape.of).items():
                if amount := amounts.get(shape):
                    yield Violation(pods, f"The pod requests {amount}")

    def _running(self, key: Key) -> Pods:
        """Return a Workload's charged pods that are not terminating."""
        return self._live_pods.select(key).where(lambda p: is_charged(p) and not p.meta.deleting)

    def _pods_by_origin(self, key: Key) -> Iterator[tuple[Pods, list[GenericJob]]]:
        """Yield a Workload's pods in groups by origin, each with the ancestor jobs of its first.

        Terminating pods are left out. So are the pods that an integration sees to: those that are
        queued themselves, and those of a clean-up Job.
        """
        live = self._live_pods.select(key)
        unattended = live.where(lambda pod: not pod.meta.deleting and workload_key(pod) is None)
        for pods in yielding(unattended.split(self._live_pods.origin_of).values()):
            ancestors = list(self._live_pods.ancestor_jobs(pods.first.meta))
            if not (ancestors and _is_clean_up_job(*ancestors)):
                yield pods, ancestors

    def _is_unknown(self, owner: OwnerReference | None) -> bool:
        """Return whether we cannot read an owner as a job. It may be about to stop its pods."""
        return owner is not None and not self._ownership.is_job(owner)

    def _belongs_to(self, pod: Pod, job: GenericJob | None) -> bool:
        """Return whether a pod's chain of owners leads to this queued job."""
        ancestor = self._ownership.queued_ancestor(pod.meta, self._view, self._view.get)
        return job is not None and ancestor is not None and ancestor.uid == job.record.meta.uid

    def _is_ours(self, workload: Workload) -> bool:
        """Return whether pykueue starts and stops a Workload's pods, and not another controller."""
        owners = workload.meta.owners
        if not owners:
            return names.JOB_UID_LABEL in workload.meta.labels
        return workload.meta.is_owned_by_a_pod or any(map(self._ownership.watches, owners))

    def _job(self, workload: Workload) -> GenericJob | None:
        return self._ownership.find_job(
            workload.meta.controller, workload.meta.namespace, self._view
        )


def _overridden(violations: Iterable[Violation], others: list[Violation]) -> list[Violation]:
    """Return both sorts of violation. A pod that is in both stays only in `others`."""
    taken = Pods.joined(other.pods for other in others)
    return [each._replace(pods=each.pods - taken) for each in yielding(violations)] + others


def _is_from_child_job(pod: Pod, job: GenericJob) -> bool:
    """Return whether a pod's controller is a batch Job other than the queued job itself."""
    owner = pod.meta.controller
    return owner is not None and JOB.is_kind_of(owner) and owner.uid != job.record.meta.uid


def _is_clean_up_job(job: GenericJob, *above: GenericJob) -> bool:
    """Return whether a job runs on under an ancestor that has ended or is being deleted.

    `above` has its ancestors, nearest first. The job integration limits how long that may last.
    """
    parent, top = (above[0], above[-1]) if above else (None, None)
    return has_ended_parent(job.record.meta, parent, top) and is_running(job)


def _by_age(pods: Iterable[Pod]) -> list[Pod]:
    return sorted_in_turns(pods, key=lambda pod: (pod.meta.created_at, pod.meta.name))
