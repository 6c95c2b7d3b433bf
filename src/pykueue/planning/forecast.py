"""What applying manifests would change, beyond what happens anyway.

The copy is at rest before the changes and after them, so most effects are differences between those
two states. Evictions are not, since a Workload may be evicted and admitted again in between. The
copy's observer notes those as they happen.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from pykueue.api.kinds import LOCAL_QUEUE, WORKLOAD, AnyKind
from pykueue.api.objects import Key, Obj, without_blanks
from pykueue.api.quantity import format_amount
from pykueue.api.records.workload import EVICTED, QUOTA_RESERVED, Workload
from pykueue.explain import Answer, WhyVerdict, answer_why
from pykueue.planning.advice import advice
from pykueue.planning.cluster_copy import ClusterCopy
from pykueue.planning.cluster_files import SourcedObject
from pykueue.planning.in_memory_api import NEW_UID_PREFIX
from pykueue.planning.plan_observer import is_running

_UNSTARTED = (WhyVerdict.NEVER, WhyVerdict.WAITING)


class Effect(NamedTuple):
    """What happens to one Workload, or to a job that has none."""

    namespace: str
    job: str  # as kubectl names it
    cluster_queue: str | None
    reason: str  # a few words for the user
    workload: str | None = None  # the Workload's name, if it exists in the real cluster

    def to_obj(self) -> Obj:
        return without_blanks(
            {
                "namespace": self.namespace,
                "object": self.job,
                "clusterQueue": self.cluster_queue,
                "reason": self.reason,
                "workload": self.workload,
            }
        )


class Forecast(NamedTuple):
    """The result of a plan. The fields are the keys of `pykueue plan -o json`."""

    starts: list[Effect]  # work that gets quota, or more of it
    evicts: list[Effect]  # running work that is stopped
    borrows: list[Effect]  # work that newly runs beyond its queue's nominal quota
    strands: list[Effect]  # work for which `why` newly says NEVER
    waits: list[Effect]  # new work that could start later
    warnings: list[str]

    def effects(self) -> dict[str, list[Effect]]:
        """Return the lists of effects by name, in the order in which they are shown."""
        return {
            "starts": self.starts,
            "evicts": self.evicts,
            "borrows": self.borrows,
            "strands": self.strands,
            "waits": self.waits,
        }

    def to_obj(self) -> Obj:
        lists = {
            name: [effect.to_obj() for effect in found] for name, found in self.effects().items()
        }
        return lists | {"warnings": self.warnings}


def forecast(copy: ClusterCopy, changes: Iterable[SourcedObject]) -> Forecast:
    """Apply the changes to the copy in order, and return their effects.

    The copy is left with the changes applied. Raise PlanningError if one would be refused.
    """
    observer, comparison = copy.observer, _Comparison(copy)
    known = {advised.text for advised in advice(copy.engine)}
    for earlier in (observer.stopped, observer.preemptors, copy.left_out):
        earlier.clear()
    touched = copy.apply(changes)
    about = {(kind.name, name) for kind, (_, name) in touched}
    warnings = [
        *(
            advised.text
            for advised in advice(copy.engine)
            if advised.text not in known or advised.about & about
        ),
        *observer.warnings,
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
        warnings=warnings,
    )


def _by_name(effects: Iterable[Effect]) -> list[Effect]:
    return sorted(effects, key=lambda effect: (effect.namespace, effect.job))


class _Comparison:
    """Notes a copy's Workloads when it is created. Its methods compare the present with that."""

    def __init__(self, copy: ClusterCopy) -> None:
        self._copy, self._store = copy, copy.engine.store
        self._before = {workload.meta.uid: workload for workload in self._store.all(WORKLOAD)}
        self._borrowed = dict(self._borrowing())
        self._stranded = {
            uid for uid, workload in self._before.items() if self._is_stranded(workload)
        }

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
                if checks := [check.name for check in workload.checks if check.state != "Ready"]:
                    text += f", once it passes {', '.join(checks)}"
                yield self._effect(workload, text)

    def evicts(self) -> Iterator[Effect]:
        """Yield the Workloads that ran before and were stopped, even if they run again now."""
        observer = self._copy.observer
        for uid, after in observer.stopped.items():
            if (old := self._before.get(uid)) and is_running(old):
                if preemptor := observer.preemptors.get(uid):
                    where = preemptor.meta.namespace
                    text = f"preempted by {self._name(preemptor)}"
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
        for key, text in self._borrowing():
            if key not in self._borrowed and (workload := self._store.get(WORKLOAD, key)):
                yield self._effect(workload, text)

    def without_workloads(
        self, touched: list[tuple[AnyKind, Key]]
    ) -> Iterator[tuple[Answer, Effect]]:
        """Yield each applied job that has no Workload, with what `why` says of it."""
        for kind, key in dict.fromkeys(touched):
            answer = self._why(kind, key) if kind in self._copy.engine.reviewed_kinds else None
            if answer and not answer.workload:
                namespace, name = key
                job = f"{kind.name.lower()}/{name}"
                yield answer, Effect(namespace, job, cluster_queue=None, reason=answer.headline)

    def waiting(
        self, without_workloads: list[tuple[Answer, Effect]]
    ) -> tuple[list[Effect], list[Effect]]:
        """Return the work that can newly never start, and the other new work that must wait."""
        found: list[tuple[Answer, Effect]] = []
        for workload in self._store.all(WORKLOAD):
            uid = workload.meta.uid
            is_new = uid not in self._before and not (
                workload.has_quota_reservation or workload.is_finished
            )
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

    def _borrowing(self) -> Iterator[tuple[Key, str]]:
        """Yield each Workload that borrows now, with words for how much.

        Borrowing is a fact about a queue, and not about one Workload. So the nominal quota is
        counted for the Workloads that a reclaim would take last, and the others are said to borrow.
        """
        nodes = self._copy.engine.scheduler.quota_nodes()
        quotas = {n.name: n.quotas for n in nodes if n.kind == "ClusterQueue" and n.parent}
        used: Counter[tuple[str, str, str]] = Counter()
        for workload in sorted(
            filter(is_running, self._store.all(WORKLOAD)), key=self._reclaim_order
        ):
            queue = workload.admission.cluster_queue if workload.admission else ""
            excess = self._copy.engine.scheduler_sync.live_pods.excess(workload.meta.key).usage
            usage = workload._replace(excess=excess).quota_usage()
            parts = []
            for (flavor, resource), amount in sorted(usage.items()):
                used[queue, flavor, resource] += amount
                quota = quotas.get(queue, {}).get((flavor, resource))
                over = min(amount, used[queue, flavor, resource] - (quota.nominal if quota else 0))
                if queue in quotas and over > 0:
                    parts.append(f"{format_amount(resource, over)} {resource} of {flavor}")
            if parts:
                yield workload.meta.key, f"{', '.join(parts)} beyond its queue's own quota"

    def _reclaim_order(self, workload: Workload) -> tuple[object, ...]:
        """Return a sort key that puts first the Workload that a reclaim would take last."""
        reserved, old = workload.conditions.get(QUOTA_RESERVED), self._before.get(workload.meta.uid)
        is_newcomer = old is None or not is_running(old)
        since = reserved.changed_at if reserved else 0
        return -workload.priority, is_newcomer, since, workload.meta.created_at, workload.meta.key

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

    def _why(self, kind: AnyKind, key: Key) -> Answer | None:
        return answer_why(
            self._copy.engine.explain_sources, kind, key, self._copy.now, lambda _: True
        )

    def _effect(self, workload: Workload, reason: str) -> Effect:
        meta, local = workload.meta, self._store.get(LOCAL_QUEUE, workload.local_queue)
        place = workload.admission or local
        name = None if meta.uid.startswith(NEW_UID_PREFIX) else meta.name
        queue = place.cluster_queue if place else None
        return Effect(meta.namespace, self._name(workload), queue, reason, name)

    def _name(self, workload: Workload) -> str:
        """Name a Workload by its job, or by the Deployment if it is that of a Deployment's pod."""
        owner = workload.job
        deployment = owner and self._copy.observer.deployment_of.get(owner.uid)
        return f"deployment/{deployment}" if deployment else workload.job_name


def _pods(workload: Workload) -> int:
    return (
        sum(assignment.count for assignment in workload.admission.assignments)
        if workload.admission
        else 0
    )
