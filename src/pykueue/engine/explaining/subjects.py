"""From a job of any kind to its Workloads, and the answer for one that has none."""

from collections import Counter
from collections.abc import Callable, Iterable

from pykueue.api import names
from pykueue.api.kinds import POD, PRIORITY_CLASS, WORKLOAD, WORKLOAD_PRIORITY_CLASS, AnyKind
from pykueue.api.objects import Key, Obj, dig
from pykueue.api.records.cluster import Pod
from pykueue.api.records.meta import Meta, Record, Resource
from pykueue.api.records.workload import Workload
from pykueue.api.view import WORKLOADS_BY_OWNER, View
from pykueue.engine.explaining.states import about_workload, paused
from pykueue.engine.explaining.why import Asker, Source, Verdict, Why, suggestion
from pykueue.integrations.jobs.catalog import enabled_kinds
from pykueue.integrations.jobs.kind import JobKind, MalformedJob
from pykueue.integrations.managed import asks_to_be_queued, in_managed_namespace, is_paused
from pykueue.integrations.ownership import Ownership
from pykueue.integrations.pods import marks
from pykueue.integrations.pods.crew import workload_key
from pykueue.integrations.pods.deployment import PODS_BY_DEPLOYMENT
from pykueue.integrations.pods.owners import DEPLOYMENT, FRAMEWORKS, replicas, template_paths
from pykueue.integrations.validation import prebuilt_workload


def explain(
    engine: Source, kind: AnyKind, key: Key, now: float, may_name: Callable[[str], bool]
) -> Why | None:
    """None if there is no such object. `may_name` is asked about other namespaces."""
    record = engine.store.get(kind, key)
    if record is None:
        return None
    asker = Asker(engine, now, key[0], may_name)
    if workloads := _workloads_of(kind, record, asker):
        return _sum_up(workloads, asker)
    why = _without_workload(kind, record, asker)
    return why._replace(since=record.meta.created_at) if why.verdict is Verdict.NEVER else why


def _workloads_of(kind: AnyKind, record: Record, asker: Asker) -> list[Workload]:
    view, meta = asker.engine.store, record.meta
    if isinstance(record, Workload):
        return [record]
    if kind is POD or kind is DEPLOYMENT:
        pods = [record] if isinstance(record, Pod) else view.find(PODS_BY_DEPLOYMENT, meta.key)
        keys = sorted({key for pod in pods if (key := workload_key(pod) or pod.workload)})
        found = [workload for key in keys if (workload := view.get(WORKLOAD, key))]
    else:
        found = view.find(WORKLOADS_BY_OWNER, meta.uid)
    if not found:
        queued = [each.api for each in enabled_kinds(asker.engine.settings)]
        queued += [each for each in FRAMEWORKS if each in asker.engine.kinds]
        ownership, body = Ownership(queued, asker.engine.settings), getattr(record, "body", None)
        ancestor = ownership.queued_ancestor(meta, view, view.get, kind, body)
        found = view.find(WORKLOADS_BY_OWNER, ancestor.uid) if ancestor else []
    current = [each for each in found if not (each.is_finished or each.meta.deleting)]
    return current or ([] if kind in FRAMEWORKS else found)


def _sum_up(workloads: list[Workload], asker: Asker) -> Why:
    """Of several, the one that most needs attention speaks for all."""
    workloads = sorted(workloads, key=lambda each: (each.meta.created_at, each.meta.name))
    if len(workloads) == 1:
        return about_workload(workloads[0], asker)
    verdicts = [about_workload(each, asker, in_full=False).verdict for each in workloads]
    counts = Counter(verdicts)
    worst = next(verdict for verdict in Verdict if counts[verdict])
    why = about_workload(workloads[verdicts.index(worst)], asker)
    tally = ", ".join(f"{counts[each]} {each}" for each in Verdict if counts[each])
    return why.adding(f"It has {len(workloads)} Workloads: {tally}. This is about {why.workload}.")


def _without_workload(kind: AnyKind, record: Record, asker: Asker) -> Why:
    settings, view, meta = asker.engine.settings, asker.engine.store, record.meta
    job_kind = next((each for each in enabled_kinds(settings) if each.api.name == kind.name), None)
    body: Obj = getattr(record, "body", None) or {}
    if job_kind and (ending := job_kind.ending(body)):
        return Why(Verdict.FINISHED, f"{ending.reason}.")
    if isinstance(record, Pod) and record.has_ended:
        return Why(Verdict.FINISHED, f"{record.phase}.")
    if not asks_to_be_queued(meta, settings) or not in_managed_namespace(meta, view.get, settings):
        return _not_queued(meta, bool(job_kind and job_kind.is_suspended(body)), asker)
    if is_paused(meta):
        return paused(f"{kind.name.lower()}/{meta.name}")
    try:
        specs = _pod_specs(kind, record, body, job_kind, view)
    except MalformedJob as error:
        return Why(Verdict.NEVER, f"it is malformed: {error}.")
    return _unknown_priority(meta, specs, view) or _incomplete(kind, record)


def _not_queued(meta: Meta, suspended: bool, asker: Asker) -> Why:
    because = f"it has no label {names.QUEUE_LABEL}"
    if asks_to_be_queued(meta, asker.engine.settings):
        because = f"the managedJobsNamespaceSelector leaves out namespace {meta.namespace}"
    if suspended:
        return Why(Verdict.PAUSED, f"it is suspended, and in no queue: {because}.")
    return Why(Verdict.RUNNING, f"no queue holds it back: {because}.")


def _pod_specs(
    kind: AnyKind, record: Record, body: Obj, job_kind: JobKind | None, view: View
) -> list[Obj]:
    if job_kind:
        return job_kind.priority_specs(body)
    if kind is POD or kind is DEPLOYMENT:
        pods = view.find(PODS_BY_DEPLOYMENT, record.meta.key) if kind is DEPLOYMENT else []
        return [dig(each, "spec") or {} for each in [pod.body for pod in pods] or [body]]
    return [dig(body, *path, "spec") or {} for path in template_paths(body)]


def _unknown_priority(meta: Meta, specs: Iterable[Obj], view: View) -> Why | None:
    kind, name = WORKLOAD_PRIORITY_CLASS, meta.labels.get(names.PRIORITY_CLASS_LABEL)
    if not name:
        named = (spec.get("priorityClassName") for spec in specs)
        kind, name = PRIORITY_CLASS, next(filter(None, named), None)
    if not name or view.get(kind, ("", name)):
        return None
    known = (each.meta.name for each in view.all(kind))
    why = Why(Verdict.NEVER, f"{kind.name} {name} does not exist{suggestion(name, known)}")
    return why.adding("It is queued as soon as it names a class that exists.")


def _incomplete(kind: AnyKind, record: Record) -> Why:
    meta = record.meta
    if kind is DEPLOYMENT:
        return Why(Verdict.PAUSED, "it has no pods that wait or run.")
    if kind in FRAMEWORKS and isinstance(record, Resource) and not replicas(record):
        return Why(Verdict.PAUSED, "it is scaled to zero.")
    if prebuilt := prebuilt_workload(meta):
        headline = f"it has not been joined to its prebuilt Workload {prebuilt}."
    elif group := marks.group_name(meta):
        headline = f"pod group {group} is queued once all its {marks.group_size(meta)} pods exist."
    else:
        headline = "it has no Workload yet. If that lasts, its events say why."
    return Why(Verdict.WAITING, headline, meta.created_at)
