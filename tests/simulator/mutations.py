"""Ways to break the engine on purpose, to show that the checks can fail."""

import inspect
import textwrap
from contextlib import contextmanager
from pkgutil import resolve_name
from typing import NamedTuple


class Mutation(NamedTuple):
    promise: int
    function: str  # below `pykueue.`
    old: str
    new: str


MUTATIONS = {
    "an-edit-reactivates": Mutation(
        1,
        "integrations.workloads:follow_labels",
        'patch = {"spec": spec} if',
        'patch = {"spec": spec | {"active": True}} if',
    ),
    "a-deactivated-group-is-discarded": Mutation(
        1, "integrations.pods.crew:is_switched_off", "return ", "return False and "
    ),
    "finished-work-is-queued": Mutation(
        2,
        "api.records.meta:parse_conditions",
        "in conditions}",
        'in conditions if condition.type != "Finished"}',
    ),
    "pods-alone-own-a-serving-workload": Mutation(
        3, "integrations.pods.provisioning:_supply", "owners=[kind.owner(meta)]", "owners=[]"
    ),
    "a-pod-ends-a-serving-workload": Mutation(
        3,
        "integrations.pods.steps:report",
        "stopped=stopped,",
        "stopped=stopped, ended=_DELETED if any(p.has_ended for p in crew.pods) else None,",
    ),
    "gates-open-beyond-the-slots": Mutation(
        4, "integrations.gates:remove_gate", "len(taken) >= slots", "False"
    ),
    "a-job-starts-before-its-checks": Mutation(
        4,
        "integrations.jobs.steps:reason_to_stop",
        "not workload.may_run",
        "not workload.holds_quota or workload.is_leaving",
    ),
    "a-write-in-doubt-is-forgotten": Mutation(
        5,
        "engine.flights:Flights._after_write",
        "result.outcome is Outcome.UNKNOWN",
        "False",
    ),
    "other-pods-take-no-room": Mutation(
        5, "scheduling.topology.tenants:_stranger", "_taken(pod)", "{}"
    ),
    "quota-goes-back-before-the-pods-stop": Mutation(
        6, "lifecycle.quota:release_when_stopped", "owner.stopped and ", ""
    ),
    "the-watch-is-trusted": Mutation(
        6, "engine.runner:Runner._launch", "plan.confirm != confirmed", "False"
    ),
    "an-ended-job-frees-its-quota-at-once": Mutation(
        6, "integrations.jobs.reports:report_on_ended", "left.any_live or ", ""
    ),
    "a-default-timeout-stops-ready-replicas": Mutation(
        7, "lifecycle.readiness:_recovery_deadline", " or owner.served_at is not None", ""
    ),
    "a-default-timeout-deletes-a-bare-pod": Mutation(
        7, "lifecycle.readiness:_recovery_deadline", "owner.irreplaceable or ", ""
    ),
    "a-relist-is-ignored": Mutation(
        7, "engine.store:Store.listed", "meta.uid not in listed", "False"
    ),
    "a-deleted-workload-stays-charged": Mutation(
        7, "engine.feed:Feed._pass_on", "self._scheduler.remove_workload(old.meta.uid)", "pass"
    ),
    "state-is-kept-in-memory": Mutation(
        8,
        "engine.queues:QueueReconciler.reconcile",
        "scheduler.cluster_queue_report(where[1])",
        "scheduler.cluster_queue_report(where[1])"
        '._replace(pending=int(vars(self).setdefault("born", now) > record.meta.created_at + 200))',
    ),
}


@contextmanager
def mutated(mutation):
    """Swaps the function's code, so that every module that has imported it is affected."""
    function = resolve_name(f"pykueue.{mutation.function}")
    source, original = textwrap.dedent(inspect.getsource(function)), function.__code__
    assert mutation.old in source, f"{mutation.function} no longer says {mutation.old!r}"
    defined = {}
    exec(source.replace(mutation.old, mutation.new), function.__globals__, defined)
    function.__code__ = defined[function.__name__].__code__
    try:
        yield
    finally:
        function.__code__ = original
