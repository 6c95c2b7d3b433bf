"""The answer for a job that gets no Workload, because its priority class does not exist."""

from collections.abc import Iterable
from difflib import get_close_matches

from pykueue.api import names
from pykueue.api.kinds import PRIORITY_CLASS, WORKLOAD_PRIORITY_CLASS
from pykueue.api.objects import Obj
from pykueue.api.records.meta import Meta, Unstructured
from pykueue.core.turns import yielding
from pykueue.core.view import View
from pykueue.explain.answer import Answer, Question, WhyVerdict, did_you_mean
from pykueue.explain.remedy import Actor, Change, Remedy
from pykueue.explain.waiting.remedies import would_start
from pykueue.integrations.drafts import Draft
from pykueue.integrations.jobs.job_with_workload import pod_sets_of
from pykueue.integrations.kinds.kind import JobKind
from pykueue.integrations.priority import of_class
from pykueue.integrations.validation import prebuilt_workload


def answer_if_priority_class_is_missing(
    meta: Meta, specs: Iterable[Obj], view: View
) -> Answer | None:
    """Answer if the object names a class that does not exist. This reads only the store."""
    kind, name = WORKLOAD_PRIORITY_CLASS, meta.labels.get(names.PRIORITY_CLASS_LABEL)
    if not name:
        named = (spec.get("priorityClassName") for spec in specs)
        kind, name = PRIORITY_CLASS, next(filter(None, named), None)
    if not name or view.get(kind, ("", name)):
        return None
    known = (each.meta.name for each in view.all(kind))
    headline = f"{kind.name} {name} does not exist{did_you_mean(name, known)}"
    answer = Answer(WhyVerdict.NEVER, headline, brief=f"no priority class {name}")
    return answer.with_details("It is queued as soon as it names a class that exists.")


def with_likely_class(
    answer: Answer, kind: JobKind, job: Unstructured, question: Question
) -> Answer:
    """Add the remedy of naming the class that was probably meant, if the job would then start."""
    meta, sources = job.meta, question.sources
    name = meta.labels.get(names.PRIORITY_CLASS_LABEL)
    waits_for_more = prebuilt_workload(meta) or meta.annotations.get(
        names.ADMISSION_GATED_BY_ANNOTATION
    )
    if not name or waits_for_more or not kind.is_suspended(job.body):
        return answer
    priorities = {
        each.meta.name: of_class(WORKLOAD_PRIORITY_CLASS, each)
        for each in yielding(sources.view.all(WORKLOAD_PRIORITY_CLASS))
    }
    likely = next(iter(get_close_matches(name, yielding(priorities), n=1)), None)
    if likely is None:
        return answer
    queue = meta.labels.get(names.QUEUE_LABEL, "")
    draft = Draft(kind.api, meta, queue, pod_sets_of(kind, job.body, sources.settings), [])
    start = would_start([priorities[likely].given_to(draft.to_workload(question.now))], question)
    if start is None:
        return answer
    change = Change(
        kind.api, meta.key, {"metadata": {"labels": {names.PRIORITY_CLASS_LABEL: likely}}}
    )
    action = f"set its label {names.PRIORITY_CLASS_LABEL}={likely}"
    found = start.remedy(f"with priority class {likely}", Actor.OWNER, action, [change])
    return answer.with_remedies(found) if isinstance(found, Remedy) else answer.with_details(found)
