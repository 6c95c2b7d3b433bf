"""Ways to break the engine on purpose, to show that the checks can fail."""

import inspect
import textwrap
from contextlib import ExitStack, contextmanager
from pkgutil import resolve_name
from typing import NamedTuple


class Mutation(NamedTuple):
    promise: int
    function: str  # below `pykueue.`
    old: str
    new: str
    also: tuple = ()  # more of those three, where the engine has a second line of defence


_RESIZE = "integrations.jobs.elastic.resizing:Resize."
MUTATIONS = {
    "an-edit-reactivates": Mutation(
        1,
        "integrations.workloads:patch_from_labels",
        'patch = {"spec": spec} if',
        'patch = {"spec": spec | {"active": True}} if',
    ),
    "an-old-resume-undoes-the-next-stop": Mutation(
        1, "api.records.workload:Workload.new_stop_id", "{self.meta.resource_version}", ""
    ),
    "a-resume-undoes-an-admins-deactivation": Mutation(
        1, "api.resuming:overrides_stop", "return toggled or", "return toggled and"
    ),
    "a-resume-is-ignored": Mutation(
        7, "lifecycle.resuming:reactivate_if_resumed", "report is None", "True"
    ),
    "an-extension-comes-too-late": Mutation(
        7, "integrations.jobs.reports:report_on", "own_time_limit(job.meta)", "None"
    ),
    "waiting-work-keeps-an-old-default": Mutation(
        7,
        "core.decisions:Reserve.time_limit",
        "limit_under_default(self.workload, self.default_time_limit)",
        "self.workload.max_execution_seconds",
    ),
    "an-extension-delays-a-reservation": Mutation(
        9, "controllers.extensions:_judged", "if latest is None", "if True"
    ),
    "a-replica-gets-the-default": Mutation(
        7, "integrations.pods.pod_meta:never_ends", "is_replica(pod) or ", ""
    ),
    "a-min-run-time-is-cut-short": Mutation(
        7, "scheduling.cache.protection:end_of_min_run_time", "+ 1 + min", "- 1 + min"
    ),
    "the-end-of-a-protection-wakes-nobody": Mutation(
        7,
        "scheduling.cache.workloads:_frees_room",
        "new.protected_until < old.protected_until",
        "False",
    ),
    "non-preemptible-work-is-preempted": Mutation(
        7, "scheduling.cache.workloads:WorkloadCache._protected_until", "FOR_EVER", "0"
    ),
    "non-preemptible-work-borrows": Mutation(
        5,
        "scheduling.evaluator:Evaluator.within_its_limits",
        "if self._non_pre",
        "if False and self._non_pre",
    ),
    "a-remedy-forgets-the-jobs-ahead": Mutation(
        7, "scheduling.scheduler_copy:SchedulerCopy._copy_next", "in members", "in ()"
    ),
    "a-deactivated-group-is-discarded": Mutation(
        1, "integrations.pods.workload_pods:is_deactivated", "return ", "return False and "
    ),
    "finished-work-is-queued": Mutation(
        2,
        "api.records.meta:parse_conditions",
        "_conditions_by_type(entries)",
        '_conditions_by_type([each for each in entries if each["type"] != "Finished"])',
    ),
    "pods-alone-own-a-serving-workload": Mutation(
        3,
        "integrations.pods.serving_workloads:_create_or_adopt",
        "owners=[kind.owner_reference(meta)]",
        "owners=[]",
    ),
    "a-pod-ends-a-serving-workload": Mutation(
        3,
        "integrations.pods.steps:report",
        "stopped=stopped,",
        "stopped=stopped, ended=_DELETED if any(p.has_ended for p in described.pods) else None,",
    ),
    "gates-open-beyond-the-slots": Mutation(
        4, "integrations.gates:remove_gate", "taken >= slots", "False"
    ),
    "a-job-starts-before-its-checks": Mutation(
        4,
        "integrations.jobs.steps:reason_to_stop",
        "job_wl.workload.is_admitted",
        "job_wl.workload.has_quota_reservation",
    ),
    "a-write-in-doubt-is-forgotten": Mutation(
        5,
        "engine.in_flight:InFlight._after_write",
        "result.outcome is Outcome.UNKNOWN",
        "False",
    ),
    "other-pods-take-no-room": Mutation(
        5, "scheduling.topology.placed_workloads:_non_tas_entries", "_pod_usage(pod)", "{}"
    ),
    "quota-goes-back-before-the-pods-stop": Mutation(
        6, "lifecycle.quota:release_when_stopped", "owner.stopped and ", ""
    ),
    "the-watch-is-trusted": Mutation(
        6, "engine.runner:Runner._start_requests", "plan.read_first if", "() if"
    ),
    "an-ended-job-frees-its-quota-at-once": Mutation(
        6, "integrations.jobs.reports:report_on_ended", "left.any_live or ", ""
    ),
    "a-default-timeout-stops-ready-replicas": Mutation(
        7, "lifecycle.readiness:_recovery_deadline", " or owner.last_ready_at is not None", ""
    ),
    "a-default-timeout-deletes-a-bare-pod": Mutation(
        7, "lifecycle.readiness:_recovery_deadline", "owner.irreplaceable or ", ""
    ),
    "a-relist-is-ignored": Mutation(
        7, "engine.store:Store.listed", "meta.uid not in listed", "False"
    ),
    "a-deleted-workload-stays-charged": Mutation(
        7,
        "controllers.scheduler_sync:SchedulerSync._apply_change",
        "self._scheduler.remove_workload(old.meta.uid)",
        "pass",
    ),
    "a-restore-reactivates": Mutation(
        1, "integrations.deactivation:is_from_backup", "return ", "return False and "
    ),
    "a-namespace-uses-anothers-queue": Mutation(
        7, "api.records.workload:Workload.local_queue", "self.meta.namespace", "'team'"
    ),
    "flavors-that-contradict-are-combined": Mutation(
        7, "scheduling.cache.objects:label_conflict", "!= value", "is None"
    ),
    "a-silent-operator-is-waited-for": Mutation(
        6, "integrations.jobs.stop_ack:has_timed_out", "return ", "return False and "
    ),
    "a-jobset-restarts-on-quota-that-it-gave-back": Mutation(
        4,
        "integrations.kinds.jobset:JobSet.reclaimable",
        "_may_restart(job)",
        "False",
        also=[
            (
                "integrations.jobs.job_with_workload:JobWithWorkload.needs_reclaimed_pods",
                "not given_up",
                "True",
            )
        ],
    ),
    "children-keep-their-old-flavor": Mutation(
        7, "integrations.jobs.children:_info_of_old_admission", "_JOBSET_PREFIX not in key", "False"
    ),
    "a-manifest-strips-the-admission": Mutation(
        4,
        "integrations.jobs.webhooks:_default_update",
        "if owned or meta.controller is None:",
        "if False:",
    ),
    "a-job-passes-for-any-jobs-child": Mutation(
        4,
        "integrations.ownership:_can_create",
        "return ",
        "return True or ",
        also=[
            (
                "controllers.live_pods.violations:ViolationFinder.too_many_pods",
                "len(pods) > limit",
                "False",
            )
        ],
    ),
    "a-pod-passes-for-a-jobs": Mutation(
        4, "integrations.pods.pod_webhook:_name_workload", "if ancestor and", "if False and"
    ),
    "a-replacement-passes-for-prebuilt": Mutation(
        4,
        "integrations.pods.workload_pods:PodContext.fits_prebuilt",
        "return not exceeds",
        "return True or not exceeds",
        also=[("integrations.pods.group:_sort_into_pod_sets", "members.every(", "members.some(")],
    ),
    "a-waiting-pod-leaves-its-queue": Mutation(
        4,
        "integrations.pods.pod_webhook:_faults",
        "pod_meta.is_waiting(old)",
        "False",
        also=[("controllers.live_pods.edits:edit_faults", "review.old is None", "True")],
    ),
    "a-pod-sheds-its-workload": Mutation(
        6, "controllers.live_pods.edits:edit_faults", "new.workload != old.workload", "False"
    ),
    "surplus-pods-are-not-charged": Mutation(
        5, "controllers.live_pods.excess:excess_of", "pod_set.surplus(resource)", "0"
    ),
    "enlarged-pods-are-not-charged": Mutation(
        5, "controllers.live_pods.excess:excess_of", "+= more * count", "+= 0"
    ),
    "enlarged-pods-are-stopped": Mutation(
        7, "controllers.live_pods.limits:beyond_any_quota", "if amount >", "if amount or amount >"
    ),
    "strays-run-past-the-quota": Mutation(
        4,
        "controllers.live_pods.violations:ViolationFinder.find",
        "self._foreign_surplus(workload)",
        "()",
    ),
    "pods-outstay-an-eviction": Mutation(
        4,
        "controllers.live_pods.violations:ViolationFinder.find",
        "self._left_running(workload)",
        "()",
    ),
    "a-job-without-nodes-is-said-to-run": Mutation(
        8,
        "explain.admitted.pod_states:answer_from_pods",
        "if not workload.may_keep_pods:",
        "if True:",
    ),
    "a-long-job-passes-a-reservation": Mutation(
        9, "scheduling.backfill.holds:WorkloadHolds._binds", "self._ends_at <= ", ""
    ),
    "a-grace-period-takes-no-time": Mutation(
        9, "scheduling.cache.timing:place_in_queue", " + workload.grace_seconds", ""
    ),
    "a-short-job-passes-an-unknown-start": Mutation(
        9, "scheduling.backfill.holds:WorkloadHolds._binds", " < UNKNOWN", ""
    ),
    "borrowers-pass-a-reservation": Mutation(
        9, "scheduling.backfill.holds:WorkloadHolds._rivals", "if borrows:", "if False:"
    ),
    "a-reservation-holds-no-nodes": Mutation(
        9,
        "scheduling.backfill.holds:WorkloadHolds.on_nodes",
        "(forbidden if is_forbidden else avoided)",
        "avoided",
    ),
    "a-lenders-idle-quota-is-spare": Mutation(
        9,
        "scheduling.backfill.reservation:AdvanceReservation.spare",
        "self._needs_no_lender(fr)",
        "False",
    ),
    "running-work-outstays-its-limit": Mutation(
        9, "lifecycle.time_limit:execution_deadline", " + limit", " + limit + 60"
    ),
    "a-short-job-is-held-back": Mutation(
        7,
        "scheduling.backfill.holds:WorkloadHolds._binds",
        "or self._ends_at",
        "or False and self._ends_at",
    ),
    "spare-room-is-held": Mutation(
        7,
        "scheduling.backfill.reservation:AdvanceReservation.spare",
        "return max(beside_request, spare)",
        "return 0",
    ),
    "a-lender-is-denied-its-quota": Mutation(
        7,
        "scheduling.backfill.holds:MoreQuota.is_owed",
        "not in reservation.path",
        "is None",
        also=[("scheduling.backfill.holds:WorkloadHolds._rivals", "if borrows:", "if True:")],
    ),
    "room-is-held-until-serving-work-ends": Mutation(
        7,
        "scheduling.backfill.outlook:Outlooks.serving_only",
        "each.serving_usage.get(fr, 0)",
        "0",
    ),
    "an-earlier-request-counts": Mutation(
        4,
        "controllers.provisioning.wanted:reservation_id",
        "{int(reserved_at)}-{sum(workload.evictions.values())}",
        "",
    ),
    "an-estimate-passes-for-nodes": Mutation(
        4,
        "lifecycle.provisioning:_answered",
        "if request.says(PROVISIONED):",
        "if PROVISIONED in request.conditions:",
    ),
    "a-request-forgets-the-flavor": Mutation(
        4,
        "controllers.provisioning.templates:pod_template",
        "node_selector=requested.node_selector, ",
        "",
    ),
    "merged-pods-are-not-added-up": Mutation(
        4, "controllers.provisioning.wanted:_merged", "first.pods + each.pods", "first.pods"
    ),
    "only-the-first-pod-set-consumes": Mutation(
        4, "lifecycle.provisioning:_ready", "in requested.members", "in requested.members[:1]"
    ),
    "a-replica-starts-without-its-request": Mutation(
        4, "integrations.pods.provisioned:requested_pods", "sum(request.pod_counts.values())", "0"
    ),
    "an-expired-booking-is-used": Mutation(
        4, "lifecycle.provisioning:_answered", "and not workload.is_admitted", "and False"
    ),
    "an-expired-booking-stops-running-pods": Mutation(
        7, "lifecycle.provisioning:_answered", " and not workload.is_admitted", ""
    ),
    "there-is-one-retry-too-many": Mutation(
        7, "lifecycle.provisioning:_after_failure", "retries >= strategy", "retries > strategy"
    ),
    "the-pause-does-not-grow": Mutation(
        7, "lifecycle.provisioning:_after_failure", "min(retries, 31)", "0"
    ),
    "a-retry-skips-its-pause": Mutation(
        7, "lifecycle.checks:_reset_retries", "if delays:", "if False:"
    ),
    "quota-is-kept-during-the-pause": Mutation(
        6,
        "lifecycle.checks:apply_retry_or_rejection",
        "if workload.has_quota_reservation and",
        "if False and",
    ),
    "a-revocation-is-ignored": Mutation(
        6, "lifecycle.provisioning:_answered", "request.says(CAPACITY_REVOKED)", "None"
    ),
    "a-request-outlives-an-eviction": Mutation(
        7,
        "controllers.provisioning.steps:Steps._keeps",
        "return not settings",
        "return True or not settings",
    ),
    "a-request-is-deleted-under-its-pods": Mutation(
        7,
        "controllers.provisioning.steps:Steps._keeps",
        "if workload.is_finished:",
        "if workload.is_admitted or workload.is_finished:",
    ),
    "a-lost-template-is-not-replaced": Mutation(
        7, "controllers.provisioning.steps:Steps._replace_lost_templates", "is None:", "is False:"
    ),
    "a-deleted-request-is-not-replaced": Mutation(
        7,
        "controllers.provisioning.reconciler:ProvisioningReconciler.affected",
        "if each and (",
        "if each and new and (",
    ),
    "an-unused-template-is-kept": Mutation(
        7,
        "controllers.provisioning.steps:Steps._sort_out_templates",
        "if meta.deleting:",
        "if meta.deleting or not self._progress:",
    ),
    "a-late-crd-wakes-no-check": Mutation(
        7, "engine.engine:Engine.set_unwatched", "if self._started and", "if False and"
    ),
    "claimed-devices-are-not-charged": Mutation(
        5,
        "controllers.devices.claim_charges:ClaimCharges._of_request",
        "request.count * amounts",
        "amounts",
    ),
    "an-extended-resource-is-not-mapped": Mutation(
        5,
        "controllers.devices.demands:DeviceDemands.with_extended_resources",
        "renamed(demand.quota, demand.node, names)",
        "demand.quota",
    ),
    "a-missing-template-costs-nothing": Mutation(
        5,
        "controllers.devices.demands:DeviceDemands._of_entry",
        "DeviceFault(DeviceCause.NO_TEMPLATE)",
        "None",
    ),
    "a-selector-needs-no-devices": Mutation(
        5,
        "controllers.devices.claim_charges:ClaimCharges._of_request",
        "if not request.selectors",
        "if True",
    ),
    "a-late-template-wakes-nobody": Mutation(
        7,
        "controllers.devices.demands:DeviceDemands._affected",
        "yield from self._using_template(record)",
        "yield from self._using_template(record) if old else ()",
    ),
    "a-job-outgrows-its-devices": Mutation(
        4, "lifecycle.eviction:evict_if_outgrown", "builder.context.outgrown", "None"
    ),
    "a-job-starts-on-a-larger-template": Mutation(
        4,
        "integrations.jobs.job_with_workload:JobWithWorkload.is_outgrown",
        "return ",
        "return False and ",
    ),
    "a-waiting-pods-own-claim-is-overlooked": Mutation(
        4,
        "controllers.devices.waiting_pods:WaitingPods._describe",
        "made.spec if made else None",
        "None",
    ),
    "a-smaller-template-evicts": Mutation(
        7, "controllers.outgrown:OutgrownAdmissions._larger", "needed > slot", "needed != slot"
    ),
    "a-missing-template-evicts": Mutation(
        7,
        "controllers.outgrown:OutgrownAdmissions._differences",
        " and not charge.fault.may_pass",
        "",
    ),
    "held-devices-are-not-charged": Mutation(
        5, "controllers.devices.held_devices:HeldDevices.of", "+= amount", "+= 0"
    ),
    "nodes-have-any-number-of-devices": Mutation(
        5,
        "controllers.devices.node_devices:NodeDevices.added_to",
        "if not self._selectors",
        "if True",
    ),
    # Kueue has the next three faults.
    "an-evicted-slice-is-finished-for-growth-that-waits": Mutation(
        6,
        "lifecycle.slices:finish_if_replaced",
        "if not takes_over:",
        "if not (takes_over or old.must_release_quota):",
    ),
    "a-stopping-job-gets-an-active-slice": Mutation(
        1, _RESIZE + "_growth", "self._must_stop or ", ""
    ),
    "a-shrink-frees-quota-at-the-edit": Mutation(6, _RESIZE + "_shrink", "taken.get(name, 0)", "0"),
    "a-replacements-deactivation-is-lost": Mutation(
        1,
        "integrations.jobs.elastic.chain:pass_on_deactivation",
        "if inactive is None or",
        "if True or",
        also=[(_RESIZE + "_delete", "and not replacement.active", "and False")],
    ),
    "a-resume-undoes-a-replacements-deactivation": Mutation(
        1, "integrations.jobs.elastic.chain:pass_on_deactivation", " or current.resumable_stop", ""
    ),
    "a-superseded-slice-is-deactivated-in-vain": Mutation(
        1,
        "api.validation.workload_slices:_futile_deactivation",
        "if workload.is_superseded",
        "if False",
    ),
    "each-resize-makes-another-slice": Mutation(
        1,
        _RESIZE + "next_write",
        "if replacement is None:",
        "if replacement is None or growth and self._patch(replacement, growth):",
    ),
    "growth-begins-another-chain": Mutation(1, _RESIZE + "_create", "current.pods_key[1]", "name"),
    "growth-restarts-the-clock": Mutation(
        7,
        "lifecycle.slices:take_over_run",
        "_mark_inherited_pods(builder, since)",
        "_mark_inherited_pods(builder, builder.now)",
        also=[("core.slices:continues", "old.running_since in (None, new.running_since)", "True")],
    ),
    "growth-forgets-earlier-runs": Mutation(
        7, "lifecycle.slices:take_over_run", "old.past_execution_seconds", "None"
    ),
    "two-slices-are-both-charged": Mutation(
        7, "scheduling.growth:usage_beyond", " - _usage_of([_slots_of(base, name)])", ""
    ),
    "growth-is-free-until-the-swap": Mutation(
        5, "scheduling.growth:usage_beyond", "in replacement.slots", "in ()"
    ),
    "growth-needs-its-whole-size": Mutation(
        7, "scheduling.growth:growth_by_replacement", "name, wanted))", "name, 0))"
    ),
    "growth-takes-another-flavor": Mutation(
        4, "scheduling.growth:_request_beyond", "kept.flavors, lacking", "EMPTY, lacking"
    ),
    "growth-preempts-its-own-job": Mutation(
        7,
        "scheduling.evaluator:Evaluator._preemptor",
        "priority, since, may_borrow, self._later, base",
        "priority + 1, since",
        also=[("scheduling.cycle:_has_lost_base", "return ", "return False and ")],
    ),
    "new-pods-start-before-their-checks": Mutation(
        4, "core.slices:inherited_slots", "min(slots, had.get(name, 0))", "slots"
    ),
    "an-elastic-job-starts-without-its-gate": Mutation(
        4, "integrations.pod_set_info:info_from_admission", "if workload.is_elastic", "if False"
    ),
    "a-resize-stops-the-job": Mutation(
        7,
        "integrations.jobs.job_with_workload:JobWithWorkload._may_be_resized",
        "return ",
        "return False and ",
    ),
    "a-waiting-job-keeps-its-old-size": Mutation(
        7,
        "integrations.jobs.job_with_workload:JobWithWorkload._may_be_resized",
        " and self.workload.has_quota_reservation",
        "",
    ),
    "gated-pods-time-out": Mutation(7, _RESIZE + "is_ready", "self._growth is None or", "True or"),
    "new-pods-get-no-time-to-be-ready": Mutation(
        7, "lifecycle.readiness:_start_deadline", "builder.changed_at(PODS_READY)", "0"
    ),
    "a-shrunk-job-keeps-its-quota": Mutation(6, _RESIZE + "_shrink", "self._must_stop", "True"),
    "growth-is-never-asked-for": Mutation(
        7, _RESIZE + "_growth", "self._next_slots == self._current.slots", "True"
    ),
    "growth-asks-for-pods-without-work": Mutation(
        7, _RESIZE + "_needed", "spare.get(name, 0)", "0"
    ),
    "needless-growth-waits": Mutation(7, _RESIZE + "_delete", "and not replacement.active", ""),
    "a-replacement-never-takes-over": Mutation(
        7, "lifecycle.slices:finish_if_replaced", "if not takes_over:", "if True:"
    ),
    "retention-takes-a-request-from-running-pods": Mutation(
        7, "lifecycle.step:_delete_finished", "builder.context.is_needed_by_chain", "False"
    ),
    "superseded-slices-pile-up": Mutation(
        7, "integrations.jobs.elastic.chain:delete_old_slice", "<= KEPT_SLICES", "> 0"
    ),
    "state-is-kept-in-memory": Mutation(
        8,
        "controllers.queues:QueueReconciler.reconcile",
        "scheduler.cluster_queue_report(object_key[1])",
        "scheduler.cluster_queue_report(object_key[1])"
        '._replace(pending=int(vars(self).setdefault("born", now) > record.meta.created_at + 200))',
    ),
}


@contextmanager
def mutated(mutation):
    with ExitStack() as stack:
        for edit in (mutation[1:4], *mutation.also):
            stack.enter_context(_edited(*edit))
        yield


@contextmanager
def _edited(name, old, new):
    """Swaps the function's code, so that every module that has imported it is affected."""
    function = _undecorated(resolve_name(f"pykueue.{name}"))
    source, original = textwrap.dedent(inspect.getsource(function)), function.__code__
    assert old in source, f"{name} no longer says {old!r}"
    defined = {}
    exec(source.replace(old, new), function.__globals__, defined)
    function.__code__ = _undecorated(defined[function.__name__]).__code__
    try:
        yield
    finally:
        function.__code__ = original


def _undecorated(member):
    """Return the function behind a property or a cached property."""
    return getattr(member, "fget", None) or getattr(member, "func", member)
