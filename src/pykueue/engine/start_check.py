"""Tells, while a job is still in the webhook, that it could never start, or grow to a new size.

`draft` and `key` read only the store, and may run at any time. `reason` asks the scheduler, so it
has to wait for other calls of the engine. The scheduler decides as it will for the real Workload,
and the words are the headline of `why`. A pod that would get quota, but is larger than every node,
is warned of too. A claim template that is missing is not, since it may come next in the same file.
"""

from collections.abc import Hashable

from pykueue.api import names
from pykueue.api.cron_jobs import CRON_JOB
from pykueue.api.kinds import CLUSTER_QUEUE, LOCAL_QUEUE, RESOURCE_CLAIM_TEMPLATE, WORKLOAD, AnyKind
from pykueue.api.objects import Obj, dig
from pykueue.api.records.cluster import resource_claims
from pykueue.engine.disabled_fields import without_disabled_fields
from pykueue.engine.engine import Engine
from pykueue.explain.admitted.oversized_pods import describe_oversized_pod
from pykueue.explain.answer import Answer, Question, WhyVerdict
from pykueue.explain.priority_classes import answer_if_priority_class_is_missing
from pykueue.explain.waiting.pending import answer_for_pending
from pykueue.integrations import priority
from pykueue.integrations.drafts import Draft, Drafter
from pykueue.scheduling.reasons import Explanation

_LABELS = names.QUEUE_LABEL, names.PRIORITY_CLASS_LABEL


class StartCheck:
    """Checks objects against one engine, which need not lead. It changes nothing."""

    def __init__(self, engine: Engine) -> None:
        self._engine, self._drafter = engine, Drafter(engine.settings, engine.store)
        kinds: list[AnyKind] = [WORKLOAD, CRON_JOB, *engine.reviewed_kinds]
        self._kinds = {(kind.group, kind.name): kind for kind in kinds}

    def draft(self, kind_name: str, group: str, obj: Obj, old: Obj | None) -> Draft | None:
        """Return what to ask about a valid object, or None if there is nothing new to ask."""
        kind, settings = self._kinds.get((group, kind_name)), self._engine.settings
        if kind is None or not self._engine.loaded or (old and _asked(old) == _asked(obj)):
            return None
        obj = without_disabled_fields(obj, settings)
        if old:
            return self._drafter.after_edit(kind, obj, without_disabled_fields(old, settings))
        return self._drafter.draft(kind, obj)

    def key(self, draft: Draft) -> Hashable:
        """Return a value that is equal for equal drafts, until an object that they name changes."""
        store = self._engine.store
        local = store.get(LOCAL_QUEUE, (draft.meta.namespace, draft.queue_name))
        queue = store.get(CLUSTER_QUEUE, ("", local.cluster_queue)) if local else None
        templates = (
            store.get(RESOURCE_CLAIM_TEMPLATE, (draft.meta.namespace, entry.template or ""))
            for pod_set in (draft.pod_sets if self._engine.settings.device_mappings else ())
            for entry in resource_claims(dig(pod_set, "template", "spec") or {})
        )
        inputs = local, queue, *templates
        versions = ((each.meta.uid, each.meta.generation) for each in inputs if each)
        return draft.key, priority.resolve(draft.meta, draft.priority_specs, store), *versions

    def reason(self, draft: Draft, now: float) -> str | None:
        """Return why the work could never start, or None if it could or that cannot be told."""
        answer = self._answer(draft, now) if self._engine.scheduler_sync.is_consistent else None
        return answer.headline if answer and answer.verdict is WhyVerdict.NEVER else None

    def _answer(self, draft: Draft, now: float) -> Answer | None:
        engine, meta = self._engine, draft.meta
        if answer := answer_if_priority_class_is_missing(meta, draft.priority_specs, engine.store):
            return answer
        workload = draft.to_workload(now)
        resolved = priority.resolve(meta, draft.priority_specs, engine.store)
        if isinstance(resolved, priority.Priority) and not draft.priority_class:
            workload = resolved.given_to(workload)
        demand = engine.scheduler_sync.demands.of(workload)
        explanation = engine.scheduler.explain_if_never(workload, demand)
        if explanation is None:
            oversized = describe_oversized_pod(workload, engine.explain_sources)
            return Answer(WhyVerdict.NEVER, oversized) if oversized else None
        if _depends_on_other_pods(explanation):
            return None
        # The sender may have no rights outside the namespace.
        question = Question(engine.explain_sources, now, meta.namespace, may_name=lambda _: False)
        return answer_for_pending(explanation, question)


def _asked(obj: Obj) -> object:
    """Return all of an object that a draft is made from."""
    return obj.get("spec"), [dig(obj, "metadata", "labels", label) for label in _LABELS]


def _depends_on_other_pods(explanation: Explanation) -> bool:
    """Return whether a placement failed for pods elsewhere, such as those of a podAffinity."""
    failures = (obstacle.placement_failure for obstacle in explanation.obstacles)
    return any(failure and failure.is_workload_specific for failure in failures)
