"""What applying manifests would change, beyond what happens anyway.

The copy is at rest before the changes and after them, so most effects are differences between those
two states. Evictions are not, since a Workload may be evicted and admitted again in between. The
copy's observer notes those as they happen.

An elastic job is compared as a whole: its current slice after the changes with the one before.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property

from pykueue.api.kinds import CLUSTER_QUEUE, LOCAL_QUEUE, NODE, WORKLOAD, AnyKind
from pykueue.api.objects import Key
from pykueue.api.quantity import format_amount
from pykueue.api.records.workload import EVICTED, QUOTA_RESERVED, Usage, Workload
from pykueue.api.settings import DeviceMapping
from pykueue.core.slices import replaced_by
from pykueue.core.view import View
from pykueue.explain import Answer, WhyVerdict, answer_why
from pykueue.explain.admitted.borrowing import QueueBorrowing
from pykueue.explain.admitted.resizing import WaitingPart, growth_asked_by
from pykueue.explain.answer import Question
from pykueue.explain.provisioning import awaits_autoscaler
from pykueue.explain.slices import stands_for_job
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
        self._before = {_job_id(each): each for each in self._workloads()}
        self._borrowed = set(self._borrowing())
        self._stranded = {job for job, each in self._before.items() if self._is_stranded(each)}
        self._lacked_devices = {job for job, wl in self._before.items() if self._lacks_devices(wl)}
        self._growth = {job: self._waiting_growth(each) for job, each in self._before.items()}

    @property
    def _store(self) -> View:
        return self._copy.engine.store

    def _workloads(self) -> Iterator[Workload]:
        """Yield the Workloads, with only the current slice of an elastic job."""
        return (each for each in self._store.all(WORKLOAD) if stands_for_job(each, self._store))

    def starts(self) -> Iterator[Effect]:
        """Yield the Workloads that have quota newly reserved, or for more pods than before."""
        stopped = set(map(_job_id, self._copy.observer.stopped.values()))
        for workload in filter(is_running, self._workloads()):
            uid, admission = workload.meta.uid, workload.admission
            old = self._before.get(_job_id(workload))
            anew = old is None or not is_running(old) or _job_id(workload) in stopped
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
        observer, told = self._copy.observer, set()
        now = {_job_id(each): each.meta.uid for each in self._workloads()}
        for loss in self._copy.evictions.losses.values():
            if (old := self._before.get(job := _job_id(loss.workload))) and is_running(old):
                told.add(job)
                room = self._rooms.get(now.get(job, "")) or Room([])
                text, disruption = describe_loss(self._copy, loss, room, self._headline)
                effect = self._effect(old, text)
                yield effect._replace(unschedulable_pods=room.unplaced, disruption=disruption)
        for uid, after in observer.stopped.items():
            old = self._before.get(job := _job_id(after))
            if old and is_running(old) and job not in told:
                told.add(job)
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
        new = {job: usage for job, usage in self._borrowing().items() if job not in self._borrowed}
        for workload in self._workloads():
            if usage := new.get(_job_id(workload)):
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
        for workload in self._workloads():
            job_id = _job_id(workload)
            is_new = job_id not in self._before and not (
                workload.has_quota_reservation or workload.is_finished
            )
            is_new |= job_id not in self._lacked_devices and self._lacks_devices(workload)
            if is_new or (job_id not in self._stranded and self._is_stranded(workload)):
                answer = self._why(WORKLOAD, workload.meta.key)
                if answer:
                    found.append((answer, self._effect(workload, answer.headline)))
            elif (part := self._waiting_growth(workload)) and _is_worse(
                part, self._growth.get(job_id)
            ):
                text = f"{part.pods} more pod{'s' * (part.pods > 1)}: {part.answer.headline}"
                found.append((part.answer, self._effect(workload, text)))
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

    def _waiting_growth(self, workload: Workload) -> WaitingPart | None:
        """Return the pods for which running work waits for more quota."""
        asking = replaced_by(workload, self._store) or workload
        if not (workload.scale_up_counts or (asking is not workload and not asking.admission)):
            return None
        sources, namespace = self._copy.engine.explain_sources, workload.meta.namespace
        question = Question(sources, self._copy.now, namespace, may_name=lambda _: True)
        return growth_asked_by(asking, question, in_full=False)

    def _borrowing(self) -> dict[str, Usage]:
        """Return what each Workload borrows now, by `_job_id`."""
        sources = self._copy.engine.explain_sources
        borrowed: dict[str, Usage] = {}
        for queue in self._store.all(CLUSTER_QUEUE):
            borrowed |= QueueBorrowing(sources, queue.meta.name).by_workload()
        everything = self._store.all(WORKLOAD)
        return {_job_id(w): usage for w in everything if (usage := borrowed.get(w.meta.uid))}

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
        if workload.admission or not (explanation or workload.is_pending):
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


def _job_id(workload: Workload) -> str:
    """Return a Workload's UID, or what all the slices of an elastic job have in its place."""
    return "/".join(workload.pods_key) if workload.is_elastic else workload.meta.uid


def _pods(workload: Workload) -> int:
    return sum(workload.slots.values())


def _is_worse(growth: WaitingPart, before: WaitingPart | None) -> bool:
    """Return whether more pods wait than before, or can newly never start."""
    if before is None or growth.pods > before.pods:
        return True
    return growth.answer.verdict is WhyVerdict.NEVER is not before.answer.verdict
