"""Finds the Workloads whose next pods would get more devices than their admission has.

A job's controller makes pods without asking, and each gets the devices of the claim template as it
is then. So a job is evicted as soon as a template is replaced by one that asks for more, and is
queued again at its new size. Its demand can also grow while its templates stay, when an admin
renames a mapping or a driver publishes larger partitions. That stops no running pod. What those
really hold is charged (`live_pods/`), and the job is evicted only if it has none.

A pod that is queued itself has to pass the admission gate. So its Workload is evicted only when a
pod that waits there would get more. A bare pod, which nothing would make again, thus runs on.
"""

from collections.abc import Iterator
from typing import NamedTuple

from pykueue.api.kinds import CLUSTER_QUEUE, RESOURCE_CLAIM_TEMPLATE, WORKLOAD, AnyKind
from pykueue.api.quantity import Amounts, format_amount
from pykueue.api.records.admission import Admission, PodSetAssignment
from pykueue.api.records.meta import Record
from pykueue.api.records.workload import QUOTA_RESERVED, Workload
from pykueue.api.settings import Settings
from pykueue.controllers.demands import Demands
from pykueue.controllers.devices.claim_charges import DeviceCharge
from pykueue.controllers.devices.demands import WORKLOADS_BY_TEMPLATE, template_keys
from pykueue.controllers.live_pods.tracker import LivePodTracker
from pykueue.core.turns import yielding
from pykueue.core.view import View


class _Difference(NamedTuple):
    text: str
    # More whole devices are asked for than were admitted. That shows a replaced template even where
    # its timestamp does not, as when Kueue has admitted a job for a template that it read earlier.
    is_in_count: bool = False


class OutgrownAdmissions:
    """Compares the devices that a Workload asks for with those that it was admitted for."""

    def __init__(
        self, demands: Demands, live_pods: LivePodTracker, settings: Settings, view: View
    ) -> None:
        self._demands, self._live_pods = demands, live_pods
        self._settings, self._view = settings, view
        mappings = (each for found in settings.device_mappings.values() for each in found)
        self._counts = {each.resource for each in mappings if not each.counters}
        # The UIDs of the Workloads that have lost a template since their quota was reserved. A
        # template's timestamp would not show that within a second, or if its watch lagged.
        self._lost_a_template: set[str] = set()

    def changed(self, kind: AnyKind, old: Record | None, new: Record | None) -> None:
        """Take in a change that the store already shows."""
        if old and not new and kind is WORKLOAD:
            self._lost_a_template.discard(old.meta.uid)
        elif old and not new and kind is RESOURCE_CLAIM_TEMPLATE:
            using = yielding(self._view.find(WORKLOADS_BY_TEMPLATE, old.meta.key))
            self._lost_a_template.update(workload.meta.uid for workload in using)

    def note_reserved(self, workload: Workload) -> None:
        """Take note that the scheduler has decided on quota for the templates as they are now."""
        self._lost_a_template.discard(workload.meta.uid)

    def difference(self, workload: Workload, admission: Admission | None) -> str | None:
        """Say in what a Workload's next pods would exceed an admission, or return None."""
        if admission is None or workload.is_finished or not self._settings.device_mappings:
            return None
        return next((each.text for each in self._differences(workload, admission)), None)

    def reason_to_evict(self, workload: Workload) -> str | None:
        """Return the `difference` from the stored admission, unless that is only to be charged."""
        admission = workload.admission
        text = self.difference(workload, admission)
        if not (admission and text and self._live_pods.pods(workload.meta.key)):
            return text
        if workload.meta.is_owned_by_a_pod or self._has_new_template(workload):
            return text
        counts = (each for each in self._differences(workload, admission) if each.is_in_count)
        return next((each.text for each in counts), None)

    def _has_new_template(self, workload: Workload) -> bool:
        reserved_at = workload.true_since(QUOTA_RESERVED) or 0
        templates = (
            self._view.get(RESOURCE_CLAIM_TEMPLATE, key) for key in template_keys(workload)
        )
        return workload.meta.uid in self._lost_a_template or any(
            template.meta.created_at > reserved_at for template in templates if template
        )

    def _differences(self, workload: Workload, admission: Admission) -> Iterator[_Difference]:
        devices = self._demands.devices
        if not devices.has_resource_claims(workload):
            return
        for pod_set, plain in zip(workload.pod_sets, self._demands.plain(workload), strict=True):
            assignment = admission.assignment(pod_set.name)
            if assignment is None or not workload.slot_count(assignment):
                continue
            charge = devices.of_waiting(plain, pod_set, workload)
            if not workload.meta.is_owned_by_a_pod:
                charge |= devices.of_templates(plain, workload)
            if charge.fault and not charge.fault.may_pass:
                yield _Difference(f"pod set {pod_set.name}: {charge.fault}")
            if charge.is_upper_bound and not self._has_new_template(workload):
                continue  # Other people's costly selectors can raise that bound.
            beside = devices.charge_in_slot(workload, plain.node, assignment)
            yield from self._larger(charge, beside, assignment, admission)

    def _larger(
        self,
        charge: DeviceCharge,
        beside: Amounts,
        assignment: PodSetAssignment,
        admission: Admission,
    ) -> Iterator[_Difference]:
        """Describe each resource of which a slot has less than `charge` and `beside` together."""
        for resource, amount in charge.amounts.items():
            needed = amount + beside.get(resource, 0)
            slot = assignment.slot.get(resource, 0)
            if needed > slot and not self._is_ignored(resource, admission):
                text = (
                    f"a pod of pod set {assignment.name} would now get "
                    f"{format_amount(resource, needed)} {resource}, where "
                    f"{format_amount(resource, slot)} was admitted"
                )
                yield _Difference(text, is_in_count=resource in self._counts and amount > slot > 0)

    def _is_ignored(self, resource: str, admission: Admission) -> bool:
        """Say whether an admission would leave a resource out, since its queue lacks that."""
        queue = self._view.get(CLUSTER_QUEUE, ("", admission.cluster_queue))
        groups = queue.spec.resource_groups if queue else ()
        is_covered = any(resource in group.resources for group in groups)
        return self._settings.ignore_undeclared_resources and not is_covered
