"""What applying manifests would change, beyond what happens anyway."""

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
from pykueue.planning.plan_observer import is_running

_UNSTARTED = (WhyVerdict.NEVER, WhyVerdict.WAITING)


class Effect(NamedTuple):
    namespace: str
    job: str  # as kubectl names it
    cluster_queue: str | None
    reason: str
    workload: str | None = None  # only for one that exists already

    def to_obj(self) -> Obj:
        fields = ("namespace", "object", "clusterQueue", "reason", "workload")
        return without_blanks(dict(zip(fields, self, strict=True)))


class Forecast(NamedTuple):
    starts: list[Effect]
    evicts: list[Effect]
    borrows: list[Effect]
    strands: list[Effect]
    waits: list[Effect]  # new work that could start later
    warnings: list[str]

    def effects(self) -> dict[str, list[Effect]]:
        return dict(zip(self._fields, self[:-1], strict=False))

    def to_obj(self) -> Obj:
        lists = {name: [each.to_obj() for each in found] for name, found in self.effects().items()}
        return lists | {"warnings": self.warnings}


def forecast(copy: ClusterCopy, changes: Iterable[SourcedObject]) -> Forecast:
    """The copy is left with the changes applied."""
    observer, comparison = copy.observer, _Comparison(copy)
    known = {each.text for each in advice(copy.engine)}
    for earlier in (observer.stopped, observer.preemptors, copy.left_out):
        earlier.clear()
    touched = [found for item in changes if (found := copy.apply(item))]
    about = {(kind.name, key[1]) for kind, key in touched}
    warnings = [
        *(
            each.text
            for each in advice(copy.engine)
            if each.text not in known or each.about & about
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
    effects = comparison.starts(), comparison.evicts(), comparison.borrows(), strands, waits
    starts, evicts, borrows, strands, waits = (sorted(e, key=lambda x: x[:2]) for e in effects)
    return Forecast(starts, evicts, borrows, strands, waits, warnings)


class _Comparison:
    """It notes how things stand when it is made, and compares that with how they stand later."""

    def __init__(self, copy: ClusterCopy) -> None:
        self._copy, self._store = copy, copy.engine.store
        self._before = {each.meta.uid: each for each in self._store.all(WORKLOAD)}
        self._borrowed = dict(self._borrowing())
        self._stranded = {uid for uid, each in self._before.items() if self._is_stranded(each)}

    def starts(self) -> Iterator[Effect]:
        for workload in filter(is_running, self._store.all(WORKLOAD)):
            uid, admission = workload.meta.uid, workload.admission
            old = self._before.get(uid)
            anew = old is None or not is_running(old) or uid in self._copy.observer.stopped
            pods = _pods(workload) - (0 if anew or old is None else _pods(old))
            if admission and (anew or pods > 0):
                text = f"{pods}{'' if anew else ' more'} pod{'s' * (pods != 1)}"
                if admission.flavors:
                    text += f" on {', '.join(sorted(admission.flavors))}"
                if checks := [each.name for each in workload.checks if each.state != "Ready"]:
                    text += f", once it passes {', '.join(checks)}"
                yield self._effect(workload, text)

    def evicts(self) -> Iterator[Effect]:
        observer = self._copy.observer
        for uid, after in observer.stopped.items():
            if (old := self._before.get(uid)) and is_running(old):
                if preemptor := observer.preemptors.get(uid):
                    where = preemptor.meta.namespace
                    text = f"preempted by {self._name(preemptor)}"
                    text += f" in namespace {where}" * (where != old.meta.namespace)
                elif after.is_true(EVICTED) or after.is_false(QUOTA_RESERVED):
                    text = after.conditions[
                        EVICTED if after.is_true(EVICTED) else QUOTA_RESERVED
                    ].message
                else:
                    text = "it is stopped by the change to it"
                yield self._effect(old, text)

    def borrows(self) -> Iterator[Effect]:
        for key, text in self._borrowing():
            if key not in self._borrowed and (workload := self._store.get(WORKLOAD, key)):
                yield self._effect(workload, text)

    def without_workloads(
        self, touched: list[tuple[AnyKind, Key]]
    ) -> Iterator[tuple[Answer, Effect]]:
        for kind, key in dict.fromkeys(touched):
            answer = self._why(kind, key) if kind in self._copy.engine.reviewed_kinds else None
            if answer and not answer.workload:
                yield answer, Effect(key[0], f"{kind.name.lower()}/{key[1]}", None, answer.headline)

    def waiting(
        self, without_workloads: list[tuple[Answer, Effect]]
    ) -> tuple[list[Effect], list[Effect]]:
        """What can newly never start, and what else is new and waits."""
        found: list[tuple[Answer, Effect]] = []
        for workload in self._store.all(WORKLOAD):
            uid = workload.meta.uid
            is_new = uid not in self._before and not (
                workload.has_quota_reservation or workload.is_finished
            )
            if is_new or (uid not in self._stranded and self._is_stranded(workload)):
                answer = self._why(WORKLOAD, workload.meta.key)
                found += [(answer, self._effect(workload, answer.headline))] if answer else []
        found += [each for each in without_workloads if each[0].verdict in _UNSTARTED]
        return (
            [effect for answer, effect in found if answer.verdict is WhyVerdict.NEVER],
            [effect for answer, effect in found if answer.verdict is not WhyVerdict.NEVER],
        )

    def _borrowing(self) -> Iterator[tuple[Key, str]]:
        """A queue's own quota goes to those that a reclaim takes last: by priority, then age."""
        nodes = self._copy.engine.scheduler.quota_nodes()
        quotas = {n.name: n.quotas for n in nodes if n.kind == "ClusterQueue" and n.parent}
        used: Counter[tuple[str, str, str]] = Counter()
        for workload in sorted(
            filter(is_running, self._store.all(WORKLOAD)), key=self._reclaim_order
        ):
            queue = workload.admission.cluster_queue if workload.admission else ""
            parts, excess = (
                [],
                self._copy.engine.scheduler_sync.live_pods.excess(workload.meta.key).usage,
            )
            for (flavor, resource), amount in sorted(
                workload._replace(excess=excess).quota_usage().items()
            ):
                used[queue, flavor, resource] += amount
                quota = quotas.get(queue, {}).get((flavor, resource))
                over = min(amount, used[queue, flavor, resource] - (quota.nominal if quota else 0))
                if queue in quotas and over > 0:
                    parts.append(f"{format_amount(resource, over)} {resource} of {flavor}")
            if parts:
                yield workload.meta.key, f"{', '.join(parts)} beyond its queue's own quota"

    def _reclaim_order(self, workload: Workload) -> tuple[object, ...]:
        reserved, old = workload.conditions.get(QUOTA_RESERVED), self._before.get(workload.meta.uid)
        is_newcomer = old is None or not is_running(old)
        since = reserved.changed_at if reserved else 0
        return -workload.priority, is_newcomer, since, workload.meta.created_at, workload.meta.key

    def _is_stranded(self, workload: Workload) -> bool:
        explanation = self._copy.engine.scheduler.explain(workload.meta.uid)
        if explanation.could_ever_fit if explanation else not workload.is_pending:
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
        name = None if meta.uid.startswith("new-") else meta.name
        queue = place.cluster_queue if place else None
        return Effect(meta.namespace, self._name(workload), queue, reason, name)

    def _name(self, workload: Workload) -> str:
        owner = workload.job
        deployment = owner and self._copy.observer.deployment_of.get(owner.uid)
        return f"deployment/{deployment}" if deployment else workload.job_name


def _pods(workload: Workload) -> int:
    return sum(each.count for each in workload.admission.assignments) if workload.admission else 0
