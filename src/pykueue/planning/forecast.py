"""What applying manifests would change, beyond what happens anyway.

The copy is at rest before the changes and after them, so most effects are differences between those
two states. Evictions are not, since a Workload may be evicted and admitted again in between. The
copy's observer notes those as they happen.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property

from pykueue.api.kinds import CLUSTER_QUEUE, LOCAL_QUEUE, NODE, WORKLOAD, AnyKind
from pykueue.api.objects import Key
from pykueue.api.quantity import format_amount
from pykueue.api.records.workload import EVICTED, QUOTA_RESERVED, Usage, Workload
from pykueue.api.settings import DeviceMapping
from pykueue.core.view import View
from pykueue.explain import Answer, WhyVerdict, answer_why
from pykueue.explain.admitted.borrowing import QueueBorrowing
from pykueue.explain.provisioning import awaits_autoscaler
from pykueue.planning.advice import advice
from pykueue.planning.cluster_copy import ClusterCopy
from pykueue.planning.cluster_files import SourcedObject
from pykueue.planning.cron_jobs import NextJobs
from pykueue.planning.disruptions import describe_loss, node_warnings
from pykueue.planning.effects import Effect, Forecast
from pykueue.planning.in_memory_api import NEW_UID_PREFIX
from pykueue.planning.node_advice import NodesAndQuota
from pykueue.planning.node_selection import selected_nodes
from pykueue.planning.phrases import counted
from pykueue.planning.plan_observer import is_running
from pykueue.planning.pod_room import Room, find_room

_UNSTARTED = (WhyVerdict.NEVER, WhyVerdict.WAITING)


def forecast(
    copy: ClusterCopy,
    changes: Iterable[SourcedObject],
    drain: Sequence[str] = (),
    mappings: Mapping[str, tuple[DeviceMapping, ...]] | None = None,
) -> Forecast:
    """Apply the changes to the copy in order, then drain nodes, and return the effects.

    `drain` has label selectors. Any other `mappings` of DeviceClasses take effect first. The copy
    is left with the changes applied. Raise PlanningError if one would be refused, or if a selector
    matches no node.
    """
    engine, observer, next_jobs = copy.engine, copy.observer, NextJobs(copy)
    comparison, before = _Comparison(copy, next_jobs), NodesAndQuota(engine)
    known = {advised.text for advised in (*before.advice(), *advice(engine))}
    for earlier in (observer.stopped, observer.preemptors, copy.left_out):
        earlier.clear()
    copy.evictions = copy.new_evictions()
    if mappings is not None:
        copy.map_devices(mappings)
        engine = copy.engine
    touched = copy.apply(next_jobs.added_to(changes))
    if drained := selected_nodes(drain, engine.store.all(NODE)):
        copy.evictions.drain(drained)
        copy.run()
    about = {(kind.name, name) for kind, (_, name) in touched} | {("Node", n) for n in drained}
    after = NodesAndQuota(engine)
    warnings = [
        *copy.notes,
        *node_warnings(copy, before.nodes, comparison.name),
        *after.changes_since(before),
        *(
            advised.text
            for advised in (*after.advice(), *advice(engine))
            if advised.text not in known or advised.about & about
        ),
        *observer.warnings,
        *next_jobs.warnings,
    ]
    if copy.left_out:
        kinds = ", ".join(f"{number} {kind}" for kind, number in sorted(copy.left_out.items()))
        warnings.append(f"left out, as the manager does not queue or read the kind: {kinds}")
    jobs = list(comparison.without_workloads(touched))
    warnings += [
        f"{job.job}: {job.reason}" for answer, job in jobs if answer.verdict is WhyVerdict.RUNNING
    ]
    strands, waits = comparison.waiting(jobs)
    return Forecast(
        starts=_by_name(comparison.starts()),
        evicts=_by_name(comparison.evicts()),
        borrows=_by_name(comparison.borrows()),
        strands=_by_name(strands),
        waits=_by_name(waits),
        warnings=list(dict.fromkeys(warnings)),
        drains=drained,
    )


def _by_name(effects: Iterable[Effect]) -> list[Effect]:
    return sorted(effects, key=lambda effect: (effect.namespace, effect.job))


class _Comparison:
    """Notes a copy's Workloads when it is created. Its methods compare the present with that."""

    def __init__(self, copy: ClusterCopy, next_jobs: NextJobs) -> None:
        self._copy, self._next_jobs = copy, next_jobs
        self._before = {workload.meta.uid: workload for workload in self._store.all(WORKLOAD)}
        self._borrowed = self._borrowing()
        self._stranded = {
            uid for uid, workload in self._before.items() if self._is_stranded(workload)
        }
        self._lacked_devices = {uid for uid, wl in self._before.items() if self._lacks_devices(wl)}

    @property
    def _store(self) -> View:
        return self._copy.engine.store

    def starts(self) -> Iterator[Effect]:
        """Yield the Workloads that have quota newly reserved, or for more pods than before."""
        for workload in filter(is_running, self._store.all(WORKLOAD)):
            uid, admission = workload.meta.uid, workload.admission
            old = self._before.get(uid)
            anew = old is None or not is_running(old) or uid in self._copy.observer.stopped
            pods = _pods(workload) - (0 if anew or old is None else _pods(old))
            if admission and (anew or pods > 0):
                text = f"{pods}{'' if anew else ' more'} pod{'' if pods == 1 else 's'}"
                if admission.flavors:
                    text += f" on {', '.join(sorted(admission.flavors))}"
                checks = ", ".join(each.name for each in workload.checks if each.state != "Ready")
                if awaits := awaits_autoscaler(workload, self._store):
                    text += f", if the autoscaler provides the nodes and it passes {checks}"
                elif checks:
                    text += f", once it passes {checks}"
                room = self._rooms.get(uid) or Room([])
                if room.unplaced:
                    text += (
                        f", but {counted(room.unplaced, 'pod')} would stay Pending: {room.cause}"
                    )
                effect = self._effect(workload, text)
                yield effect._replace(unschedulable_pods=room.unplaced, awaits_autoscaler=awaits)

    def evicts(self) -> Iterator[Effect]:
        """Yield the Workloads that ran before and lost pods or were stopped, if only briefly."""
        observer, losses = self._copy.observer, self._copy.evictions.losses
        for uid, loss in losses.items():
            if (old := self._before.get(uid)) and is_running(old):
                room = self._rooms.get(uid) or Room([])
                text, disruption = describe_loss(self._copy, loss, room, self._headline)
                effect = self._effect(old, text)
                yield effect._replace(unschedulable_pods=room.unplaced, disruption=disruption)
        for uid, after in observer.stopped.items():
            if (old := self._before.get(uid)) and is_running(old) and uid not in losses:
                if preemptor := observer.preemptors.get(uid):
                    where = preemptor.meta.namespace
                    text = f"preempted by {self.name(preemptor)}"
                    if where != old.meta.namespace:
                        text += f" in namespace {where}"
                elif after.is_true(EVICTED):
                    text = after.conditions[EVICTED].message
                elif after.is_false(QUOTA_RESERVED):
                    text = after.conditions[QUOTA_RESERVED].message
                else:
                    text = "it is stopped by the change to it"
                yield self._effect(old, text)

    def borrows(self) -> Iterator[Effect]:
        """Yield the Workloads that borrow now and did not before."""
        new = {uid: usage for uid, usage in self._borrowing().items() if uid not in self._borrowed}
        for workload in self._store.all(WORKLOAD):
            if usage := new.get(workload.meta.uid):
                parts = (
                    f"{format_amount(resource, amount)} {resource} of {flavor}"
                    for (flavor, resource), amount in sorted(usage.items())
                )
                yield self._effect(workload, f"{', '.join(parts)} beyond its queue's own quota")

    def without_workloads(
        self, touched: list[tuple[AnyKind, Key]]
    ) -> Iterator[tuple[Answer, Effect]]:
        """Yield each applied job that has no Workload, with what `why` says of it."""
        for kind, key in dict.fromkeys(touched):
            answer = self._why(kind, key) if kind in self._copy.engine.reviewed_kinds else None
            if answer and not answer.workload:
                namespace, name = key
                job = self._next_jobs.shown(namespace, kind.object_name(name))
                yield answer, Effect(namespace, job, cluster_queue=None, reason=answer.headline)

    def waiting(
        self, without_workloads: list[tuple[Answer, Effect]]
    ) -> tuple[list[Effect], list[Effect]]:
        """Return the work that can newly never start, and other work that must newly wait."""
        found: list[tuple[Answer, Effect]] = []
        for workload in self._store.all(WORKLOAD):
            uid = workload.meta.uid
            is_new = uid not in self._before and not (
                workload.has_quota_reservation or workload.is_finished
            )
            is_new |= uid not in self._lacked_devices and self._lacks_devices(workload)
            if is_new or (uid not in self._stranded and self._is_stranded(workload)):
                answer = self._why(WORKLOAD, workload.meta.key)
                if answer:
                    found.append((answer, self._effect(workload, answer.headline)))
        found += [
            (answer, job) for answer, job in without_workloads if answer.verdict in _UNSTARTED
        ]
        return (
            [effect for answer, effect in found if answer.verdict is WhyVerdict.NEVER],
            [effect for answer, effect in found if answer.verdict is not WhyVerdict.NEVER],
        )

    @cached_property
    def _rooms(self) -> Mapping[str, Room]:
        """Where the pods that running work lacks would go. Ask only once the changes are made."""
        copy = self._copy
        if not self._store.all(NODE):
            return {}  # The files may simply leave the nodes out.
        # Pods that tolerate a taint for a while may come back, only to be evicted again.
        avoided = {
            uid: loss.pods_by_node
            for uid, loss in copy.evictions.losses.items()
            if loss.after_seconds
        }
        bound = (each.place for each in copy.occupants)
        return find_room(copy.engine, copy.occupants.running(), bound, avoided)

    def _borrowing(self) -> dict[str, Usage]:
        """Return what each Workload borrows now, by UID."""
        sources = self._copy.engine.explain_sources
        borrowed: dict[str, Usage] = {}
        for queue in self._store.all(CLUSTER_QUEUE):
            borrowed |= QueueBorrowing(sources, queue.meta.name).by_workload()
        return borrowed

    def _lacks_devices(self, workload: Workload) -> bool:
        """Return whether a Workload waits for a claim template, a class or devices to come."""
        engine = self._copy.engine
        demands = engine.scheduler_sync.demands.of(workload) if workload.is_queued else ()
        return any(each.device_fault and each.device_fault.may_pass for each in demands)

    def _is_stranded(self, workload: Workload) -> bool:
        """Return whether `why` says NEVER of a Workload."""
        explanation = self._copy.engine.scheduler.explain(workload.meta.uid)
        # Asking `why` is costly, so first rule out what the scheduler knows can start some day.
        if explanation and explanation.could_ever_fit:
            return False
        if not explanation and not workload.is_pending:
            return False
        answer = self._why(WORKLOAD, workload.meta.key)
        return answer is not None and answer.verdict is WhyVerdict.NEVER

    def _headline(self, workload: Workload) -> str:
        answer = self._why(WORKLOAD, workload.meta.key)
        return answer.headline if answer else ""

    def _why(self, kind: AnyKind, key: Key) -> Answer | None:
        return answer_why(
            self._copy.engine.explain_sources, kind, key, self._copy.now, lambda _: True
        )

    def _effect(self, workload: Workload, reason: str) -> Effect:
        meta, local = workload.meta, self._store.get(LOCAL_QUEUE, workload.local_queue)
        place = workload.admission or local
        name = None if meta.uid.startswith(NEW_UID_PREFIX) else meta.name
        queue = place.cluster_queue if place else None
        return Effect(meta.namespace, self.name(workload), queue, reason, name)

    def name(self, workload: Workload) -> str:
        """Name a Workload by its job, or by the Deployment or the CronJob that stands behind it."""
        owner = workload.job
        deployment = owner and self._copy.observer.deployment_of.get(owner.uid)
        if deployment:
            return f"deployment/{deployment}"
        return self._next_jobs.shown(workload.meta.namespace, workload.job_name)


def _pods(workload: Workload) -> int:
    return (
        sum(assignment.count for assignment in workload.admission.assignments)
        if workload.admission
        else 0
    )
