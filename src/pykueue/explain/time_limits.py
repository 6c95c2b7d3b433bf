"""Says that a time limit is a ClusterQueue's default, or that an extension is not granted."""

from pykueue.api import names
from pykueue.api.records.workload import TIME_LIMIT_EXCEEDED, Workload
from pykueue.api.time_limits import has_default_limit, limit_if_admitted, own_limit
from pykueue.explain.answer import Answer
from pykueue.explain.counted_on import leaves_time_to_extend
from pykueue.integrations.validation import prebuilt_workload
from pykueue.lifecycle.status_builder import WorkloadContext


def with_time_limit(answer: Answer, workload: Workload, context: WorkloadContext) -> Answer:
    """Add what the job's own manifest does not show about its time limit."""
    if workload.is_finished:
        return answer
    answer = _with_default(answer, workload, context)
    extension = context.extension
    if extension is None or extension.delays is None:
        return answer
    figure = {"askedSeconds": extension.limit, "longestSeconds": extension.longest}
    return answer.with_details(extension.not_granted(workload)).with_figures(notGranted=figure)


def _with_default(answer: Answer, workload: Workload, context: WorkloadContext) -> Answer:
    queue = context.cluster_queue
    if queue is None:
        return answer
    was_stopped_by_it = not workload.active and workload.deactivation_cause == TIME_LIMIT_EXCEEDED
    if workload.admission or was_stopped_by_it:
        limit = workload.max_execution_seconds if has_default_limit(workload) else None
        tense = "had" if was_stopped_by_it else "has"
    else:
        limit = None if own_limit(workload) else limit_if_admitted(workload, queue.spec)
        tense = "will have"
    if limit is None:
        return answer
    source = f"the default of ClusterQueue {queue.meta.name}"
    if limit != queue.spec.annotations.default_time_limit:
        source = "the default of its ClusterQueue when it was last admitted"
    line = (
        f"It states no time limit, so it {tense} {exact_duration(limit)}: {source} "
        f"({names.DEFAULT_TIME_LIMIT_ANNOTATION})."
    )
    if not was_stopped_by_it and leaves_time_to_extend(answer):
        line += f" {_how_to_change(workload, context, limit)}"
    return answer.with_details(line).with_figures(defaultTimeLimitSeconds=limit)


def _how_to_change(workload: Workload, context: WorkloadContext, limit: int) -> str:
    owner = context.owner.owner if context.owner else None
    if owner and not prebuilt_workload(owner[1]):
        label = f"set its label {names.MAX_EXECUTION_TIME_LABEL}"
        if workload.admission:
            return f"To extend it, {label} to more than {limit}."
        return f"For another limit, {label}."
    if workload.admission:
        return f"An admin can extend it with the annotation {names.EXTENDED_LIMIT_ANNOTATION}."
    return "For another limit, set spec.maximumExecutionTimeSeconds of its Workload."


def exact_duration(seconds: int) -> str:
    """Return a duration as the annotation would state it, without rounding."""
    minutes, rest = divmod(seconds, 60)
    parts = zip((*divmod(minutes, 60), rest), "hms", strict=True)
    return "".join(f"{number}{unit}" for number, unit in parts if number)
