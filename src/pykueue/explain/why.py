"""The entry point of `why`: find the Workloads of a job of any kind, or say why it has none."""

from collections.abc import Callable, Iterable
from functools import partial

from pykueue.api import names
from pykueue.api.cron_jobs import CRON_JOB, CronJob
from pykueue.api.kinds import POD, WORKLOAD, AnyKind
from pykueue.api.objects import Key, Obj, dig
from pykueue.api.records.cluster import Pod
from pykueue.api.records.meta import Meta, Record, Unstructured
from pykueue.api.records.workload import Workload
from pykueue.core.owner import Because
from pykueue.core.slices import replaced_slice, workload_named
from pykueue.core.turns import sorted_in_turns, yielding
from pykueue.core.view import WORKLOADS_BY_OWNER, View
from pykueue.explain.admitted.pod_states import NOT_CREATED_ADVICE
from pykueue.explain.answer import Answer, Question, WhyVerdict
from pykueue.explain.cron_jobs import answer_for_cron_job, describe_labels_of_parent
from pykueue.explain.history import answer_for_ending
from pykueue.explain.missing_templates import answer_for_malformed
from pykueue.explain.owners import ownership_of
from pykueue.explain.priority_classes import answer_if_priority_class_is_missing, with_likely_class
from pykueue.explain.several_workloads import answer_for_replicas, answer_for_workloads
from pykueue.explain.slices import current_slice
from pykueue.explain.sources import ExplainSources
from pykueue.explain.stopped import answer_for_paused_job
from pykueue.integrations.kinds.batch import JOB
from pykueue.integrations.kinds.catalog import enabled_kinds
from pykueue.integrations.kinds.kind import JobKind, MalformedJob
from pykueue.integrations.managed import asks_to_be_queued, in_managed_namespace, is_paused
from pykueue.integrations.pods import pod_meta
from pykueue.integrations.pods.deployment import PODS_BY_DEPLOYMENT
from pykueue.integrations.pods.serving_objects import (
    DEPLOYMENT,
    FRAMEWORK_BY_KIND,
    LEADER_WORKER_SET,
    replicas,
    template_paths,
)
from pykueue.integrations.pods.workload_pods import workload_key
from pykueue.integrations.validation import prebuilt_workload


def answer_why(
    sources: ExplainSources, kind: AnyKind, key: Key, now: float, may_name: Callable[[str], bool]
) -> Answer | None:
    """Say why a job or a Workload runs or does not. Return None if there is no such object.

    `may_name` is called with other namespaces, and says whether their jobs may be named.
    """
    record = sources.view.get(kind, key)
    if record is None:
        return None
    return answer_for_record(kind, record, Question(sources, now, record.meta.namespace, may_name))


def answer_for_record(
    kind: AnyKind, record: Record, question: Question, *, in_full: bool = True
) -> Answer:
    """Answer for a stored object. Without `in_full` the costly details are skipped."""
    if isinstance(record, CronJob):
        for_job = partial(answer_for_record, JOB, question=question, in_full=in_full)
        return answer_for_cron_job(record, question, for_job)
    workloads = workloads_of(kind, record, question)
    if kind is DEPLOYMENT and workloads and isinstance(record, Unstructured):
        return _answer_for_deployment(record, workloads, question, in_full)
    if kind is LEADER_WORKER_SET and workloads:
        return answer_for_replicas(workloads, 0, question, in_full)
    if workloads:
        return answer_for_workloads(workloads, question, in_full)
    answer = _answer_without_workload(kind, record, question, in_full)
    # A serving object is edited and scaled all its life, so its age says nothing about a wait.
    has_waited = answer.verdict in (WhyVerdict.NEVER, WhyVerdict.WAITING)
    if has_waited and kind not in FRAMEWORK_BY_KIND:
        return answer._replace(since=record.meta.created_at)
    return answer


def workloads_of(kind: AnyKind, record: Record, question: Question) -> list[Workload]:
    """Return the Workloads of an object, or else those of the queued job that it is a child of.

    Workloads that are finished or being deleted count only if there is no other, and never for a
    serving object. Of an elastic job's slices, only the current one counts.
    """
    view, meta = question.sources.view, record.meta
    if isinstance(record, Workload):
        return [current_slice(record, view)]
    if kind is POD or kind is DEPLOYMENT:
        pods = [record] if isinstance(record, Pod) else _replicas_of(meta, view)
        keys = sorted_in_turns(
            {key for pod in yielding(pods) if (key := workload_key(pod) or pod.workload)}
        )
        found = [workload for key in yielding(keys) if (workload := workload_named(key, view))]
    else:
        found = view.find(WORKLOADS_BY_OWNER, meta.uid)
    if not found:
        ownership, body = ownership_of(question.sources), getattr(record, "body", None)
        ancestor = ownership.queued_ancestor(meta, view, view.get, kind, body)
        found = view.find(WORKLOADS_BY_OWNER, ancestor.uid) if ancestor else []
    found = [each for each in yielding(found) if not replaced_slice(each, view)]
    current = [each for each in yielding(found) if not (each.is_finished or each.meta.deleting)]
    return current or ([] if kind in FRAMEWORK_BY_KIND else found)


def _answer_for_deployment(
    deployment: Unstructured, workloads: list[Workload], question: Question, in_full: bool
) -> Answer:
    """Answer for a Deployment of which at least one pod has a Workload."""
    view = question.sources.view
    answer = answer_for_replicas(workloads, replicas(deployment), question, in_full)
    waiting = filter(pod_meta.is_waiting, yielding(_replicas_of(deployment.meta, view)))
    pod = next(
        (p for p in waiting if (key := workload_key(p)) and not view.get(WORKLOAD, key)), None
    )
    specs = [{"priorityClassName": pod.priority_class_name}] if pod else []
    if missing := pod and answer_if_priority_class_is_missing(pod.meta, specs, view):
        rest = f"Its other pods: {answer.verdict}: {answer.headline}"
        return missing.with_details(rest).with_figures(pods=answer.figures.get("pods"))
    return answer


def _replicas_of(deployment: Meta, view: View) -> list[Pod]:
    """Return a Deployment's pods, less those that a rollout or a scale-down is removing."""
    pods = view.find(PODS_BY_DEPLOYMENT, deployment.key)
    return [pod for pod in yielding(pods) if pod.is_termination_target or not pod.meta.deleting]


def _answer_without_workload(
    kind: AnyKind, record: Record, question: Question, in_full: bool
) -> Answer:
    """Say why an object has no Workload."""
    settings, view, meta = question.sources.settings, question.sources.view, record.meta
    job_kind = next((each for each in enabled_kinds(settings) if each.api.name == kind.name), None)
    body: Obj = getattr(record, "body", None) or {}
    job_kind = job_kind and job_kind.for_job(body, view)
    if job_kind and (ending := job_kind.ending(body)):
        return answer_for_ending(ending)
    if isinstance(record, Pod) and record.has_ended:
        return answer_for_ending(Because(record.phase, ""))
    if not asks_to_be_queued(meta, settings) or not in_managed_namespace(meta, view.get, settings):
        suspended = job_kind is not None and job_kind.is_suspended(body)
        hints = describe_labels_of_parent(meta, view) if CRON_JOB in question.sources.kinds else ()
        return _answer_for_unmanaged(meta, suspended, question).with_details(*hints)
    if is_paused(meta):
        return answer_for_paused_job(kind.object_name(meta.name))
    try:
        specs = _pod_specs(kind, record, body, job_kind, view)
    except MalformedJob as error:
        return answer_for_malformed(error)
    answer = answer_if_priority_class_is_missing(meta, specs, view)
    if answer and in_full and job_kind and isinstance(record, Unstructured):
        return with_likely_class(answer, job_kind, record, question)
    return answer or _answer_for_missing_workload(kind, record)


def _answer_for_unmanaged(meta: Meta, suspended: bool, question: Question) -> Answer:
    """Answer for an object that is in no queue, and that pykueue therefore leaves alone."""
    because = f"it has no label {names.QUEUE_LABEL}"
    if asks_to_be_queued(meta, question.sources.settings):
        because = f"the managedJobsNamespaceSelector leaves out namespace {meta.namespace}"
    if suspended:
        return Answer(
            WhyVerdict.PAUSED, f"it is suspended, and in no queue: {because}.", brief="in no queue"
        )
    return Answer(WhyVerdict.RUNNING, f"no queue holds it back: {because}.", brief="in no queue")


def _pod_specs(
    kind: AnyKind, record: Record, body: Obj, job_kind: JobKind | None, view: View
) -> Iterable[Obj]:
    """Return the pod specs in which the object's `priorityClassName` may stand."""
    if job_kind:
        return job_kind.priority_specs(body)
    if kind is POD or kind is DEPLOYMENT:
        pods = view.find(PODS_BY_DEPLOYMENT, record.meta.key) if kind is DEPLOYMENT else []
        bodies = (pod.body for pod in yielding(pods)) if pods else [body]
        return (dig(each, "spec") or {} for each in bodies)
    return [dig(body, *path, "spec") or {} for path in template_paths(body)]


def _answer_for_missing_workload(kind: AnyKind, record: Record) -> Answer:
    """Answer for an object that is sound and queued, but needs no Workload or has none yet."""
    meta = record.meta
    if kind in FRAMEWORK_BY_KIND and isinstance(record, Unstructured) and not replicas(record):
        return Answer(WhyVerdict.PAUSED, "it is scaled to zero.", brief="scaled to zero")
    if kind is DEPLOYMENT and isinstance(record, Unstructured):
        return _answer_for_deployment_without_workloads(record)
    if prebuilt := prebuilt_workload(meta):
        headline = f"it has not been joined to its prebuilt Workload {prebuilt}."
    elif group := pod_meta.group_name(meta):
        headline = (
            f"pod group {group} is queued once all its {pod_meta.group_size(meta)} pods exist."
        )
    else:
        headline = "it has no Workload yet. If that lasts, its events say why."
    return Answer(WhyVerdict.WAITING, headline, brief="no Workload yet")


def _answer_for_deployment_without_workloads(deployment: Unstructured) -> Answer:
    wanted = replicas(deployment)
    if ready := dig(deployment.body, "status", "readyReplicas"):  # as in a dump without pods
        headline = f"its status has {ready} of {wanted} pods ready, but none is seen in a queue."
        return Answer(WhyVerdict.RUNNING, headline)
    answer = Answer(
        WhyVerdict.WAITING,
        f"0 of {wanted} pods running, and none is queued yet.",
        brief="no pods yet",
    )
    return answer.with_details(NOT_CREATED_ADVICE).with_figures(wantedPods=wanted)
