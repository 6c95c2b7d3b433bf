"""The answer for a CronJob, which is not queued itself: it is that for its current Job."""

from collections.abc import Callable

from pykueue.api import names
from pykueue.api.cron_jobs import CRON_JOB, JOB_LABELS_FIELD, CronJob
from pykueue.api.records.meta import Meta, Unstructured
from pykueue.core.turns import sorted_in_turns, yielding
from pykueue.core.view import Index, View
from pykueue.explain.answer import Answer, Question, WhyVerdict
from pykueue.explain.waiting.pending import answer_for_unusable_queue
from pykueue.integrations.kinds.batch import JOB, BatchJob
from pykueue.integrations.managed import in_managed_namespace

_JOBS_BY_CRON_JOB = Index(
    JOB, lambda job: [o.uid] if (o := job.meta.controller) and CRON_JOB.is_kind_of(o) else []
)
_UNTIL_SOMEONE_ACTS = WhyVerdict.PAUSED, WhyVerdict.NEVER


def answer_for_cron_job(
    cron_job: CronJob, question: Question, answer_for_job: Callable[[Unstructured], Answer]
) -> Answer:
    """Answer for the Job that the CronJob waits for, or else for its newest that has not ended."""
    found = question.sources.view.find(_JOBS_BY_CRON_JOB, cron_job.meta.uid)
    jobs = sorted_in_turns(found, key=lambda job: (job.meta.created_at, job.meta.name))
    adapter = BatchJob()
    current = [job for job in yielding(jobs) if not adapter.ending(job.body)]
    if current:
        answer = _answer_with_jobs(cron_job, current, answer_for_job)
    else:
        answer = _answer_between_jobs(cron_job, question)
        if jobs:
            last = answer_for_job(jobs[-1])
            answer = answer.with_details(
                f"Its last Job was job/{jobs[-1].meta.name}: {last.headline}"
            )
    misplaced = list(_describe_misplaced_labels(cron_job))
    return answer._replace(details=(*misplaced, *answer.details))


def describe_labels_of_parent(job: Meta, view: View) -> list[str]:
    """Say where the labels go, if a Job is in no queue because its CronJob has them."""
    owner = job.controller
    is_child = owner is not None and CRON_JOB.is_kind_of(owner)
    cron_job = view.get(CRON_JOB, (job.namespace, owner.name)) if owner and is_child else None
    return _describe_misplaced_labels(cron_job) if cron_job else []


def _answer_with_jobs(
    cron_job: CronJob, jobs: list[Unstructured], answer_for_job: Callable[[Unstructured], Answer]
) -> Answer:
    is_waiting = cron_job.forbids_concurrency and not cron_job.suspended
    active = set(cron_job.active_job_uids if is_waiting else ())
    awaited = [job for job in yielding(jobs) if job.meta.uid in active]
    job = (awaited or jobs)[-1]
    name, answer = f"job/{job.meta.name}", answer_for_job(job)
    headline = f"{name}: {answer.headline}"
    if awaited and answer.verdict in _UNTIL_SOMEONE_ACTS:
        headline = f"it is halted by {headline}"
        answer = answer.with_figures(haltedBy=name).with_details(
            f"Its concurrencyPolicy is Forbid, so it makes no Job until {name} ends or is deleted."
        )
    elif awaited and answer.verdict is not WhyVerdict.RUNNING:
        answer = answer.with_details("Its concurrencyPolicy is Forbid: it makes no Job meanwhile.")
    hints = _describe_misplaced_labels(cron_job)
    details = tuple(line for line in answer.details if line not in hints)
    answer = answer._replace(headline=headline, details=details).with_figures(job=name)
    return answer.with_details(
        f"It has {len(jobs)} Jobs that have not ended." if len(jobs) > 1 else None,
        "It is suspended, and makes no further Job." if cron_job.suspended else None,
    )


def _answer_between_jobs(cron_job: CronJob, question: Question) -> Answer:
    if cron_job.suspended:
        headline = "it has no Job now, and makes none while its spec.suspend is true."
        return Answer(WhyVerdict.PAUSED, headline, brief="suspended")
    sources, meta = question.sources, cron_job.meta
    queue = cron_job.job_labels.get(names.QUEUE_LABEL)
    is_queued = queue and in_managed_namespace(meta, sources.view.get, sources.settings)
    obstacle = sources.scheduler.local_queue_obstacle((meta.namespace, queue or ""))
    if is_queued and obstacle:
        answer = answer_for_unusable_queue(obstacle, question)
        return answer._replace(headline=f"its next Job cannot start: {answer.headline}")
    headline = f'it has no Job now, and makes the next by its schedule "{cron_job.schedule}".'
    answer = Answer(WhyVerdict.WAITING, headline, brief="between Jobs")
    return answer.with_details(f"Its Jobs go to LocalQueue {queue}." if is_queued else None)


def _describe_misplaced_labels(cron_job: CronJob) -> list[str]:
    lines = [f"T{warning[1:]}." for warning in cron_job.label_warnings()]
    if names.QUEUE_LABEL in cron_job.pod_labels.keys() - cron_job.job_labels.keys():
        lines.append(
            f"The label {names.QUEUE_LABEL} in the pod template queues no Job: "
            f"put it in {JOB_LABELS_FIELD}."
        )
    return lines
