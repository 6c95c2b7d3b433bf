"""Plans the next writes to one Workload's ProvisioningRequests and their PodTemplates.

A request is made in three steps, and each can be resumed from the objects alone:

1. Its PodTemplates are created with the Workload as their controller, so that they are collected
   even if the request never comes to exist.
2. The request is created.
3. The templates are handed over to the request, so that they go when it does.

Whatever else the Workload controls, and we or Kueue made, is deleted. Each template has a digest of
what it was made for, so one from an earlier reservation is never used again, and one that a webhook
has altered is not replaced.
"""

from collections.abc import Mapping

from pykueue.api import names
from pykueue.api.kinds import WORKLOAD, AnyKind
from pykueue.api.objects import Obj, without_blanks
from pykueue.api.provisioning import POD_TEMPLATE, PROVISIONING_REQUEST, template_name
from pykueue.api.records.meta import Meta
from pykueue.api.records.provisioning import PROVISIONED, PodTemplate, ProvisioningRequest
from pykueue.api.records.workload import EVICTED, Workload
from pykueue.api.settings import Settings
from pykueue.controllers.provisioning import naming
from pykueue.controllers.provisioning.progress import (
    REQUESTS_BY_WORKLOAD,
    TEMPLATES_BY_WORKLOAD,
    is_from_before,
    progress_of,
    usual_name,
)
from pykueue.controllers.provisioning.templates import pod_template
from pykueue.controllers.provisioning.wanted import reservation_id
from pykueue.core import requests
from pykueue.core.provisioning import Progress, RequestedPods, WantedRequest
from pykueue.core.reconciler import Plan
from pykueue.core.requests import Event, Read, Write
from pykueue.core.slices import has_left_pods_running
from pykueue.core.view import View

# No event says that someone else's object is gone, so a name that is taken is tried this often.
_SECONDS_BETWEEN_TRIES_OF_A_NAME = 60


class Steps:
    """The plan for one Workload, while it is worked out.

    `lost_digests` has, by UID, the digests of those new templates from which a webhook removed it.
    """

    def __init__(
        self, workload: Workload, lost_digests: Mapping[str, str], view: View, now: float
    ) -> None:
        self._workload, self._lost_digests = workload, lost_digests
        self._view, self._now = view, now
        self._progress = progress_of(workload, view)
        self._writes: list[Write] = []
        self._reads: list[Read] = []
        self._wake_at: float | None = None
        self._unwanted_templates: set[str] = set()
        # The checks that need a request and have none, each with the digest of that request.
        self.lacking = {
            each.check.name: each.wanted.digest
            for each in self._progress
            if each.wanted and each.wanted.pod_sets and not each.request
        }
        self.taken_names: dict[str, str] = {}  # by check, why its objects can get no name

    def plan(self, settings: Settings) -> Plan:
        """Return the next writes. Call this once."""
        kept = []
        for request in self._view.find(REQUESTS_BY_WORKLOAD, self._workload.meta.key):
            if not request.meta.deleting:
                if self._keeps(request, settings):
                    kept.append(request)
                else:
                    self._writes.append(requests.delete(PROVISIONING_REQUEST, request.meta))
        prepared = self._sort_out_templates(kept)
        for progress in self._progress:
            if progress.wanted and progress.request:
                self._replace_lost_templates(progress, progress.wanted, progress.request)
            elif progress.wanted and progress.wanted.pod_sets:
                try:
                    self._make_request(progress, progress.wanted, prepared)
                except naming.NameTaken as taken:
                    self.taken_names[progress.check.name] = str(taken)
                    self._wake(self._now + _SECONDS_BETWEEN_TRIES_OF_A_NAME)
        return Plan(tuple(self._writes), read_first=tuple(self._reads), wake_at=self._wake_at)

    def _keeps(self, request: ProvisioningRequest, settings: Settings) -> bool:
        workload = self._workload
        has_nodes = request.says(PROVISIONED) is not None
        if workload.meta.uid not in request.meta.owner_uids:
            return False
        if workload.is_finished:
            is_slice = workload.is_superseded
            return is_slice and has_nodes and has_left_pods_running(workload, self._view)
        if not workload.has_quota_reservation or workload.is_true(EVICTED):
            return not settings.enabled("CleanupProvisioningRequestsOnEviction")
        if workload.must_release_quota or any(request is each.request for each in self._progress):
            return True
        # Pods may run on a request's nodes though its check has been taken off the ClusterQueue.
        return workload.is_admitted and has_nodes and not is_from_before(request, workload)

    def _sort_out_templates(self, kept: list[ProvisioningRequest]) -> dict[str, str]:
        """Hand over or delete the templates that the Workload controls.

        Return the names of those that are ready for a request which is yet to be made, by digest.
        """
        users = {name: request for request in kept for name in request.pod_counts}
        wanted = {
            _template_digest(progress.wanted, requested)
            for progress in self._progress
            if progress.wanted and not progress.request
            for requested in progress.wanted.pod_sets
        }
        prepared: dict[str, str] = {}
        for template in self._view.find(TEMPLATES_BY_WORKLOAD, self._workload.meta.key):
            meta = template.meta
            digest = meta.annotations.get(names.REQUEST_DIGEST_ANNOTATION)
            digest = digest or self._lost_digests.get(meta.uid, "")
            if meta.deleting:
                continue
            if meta.name in users:
                self._writes.append(_hand_over(template, users[meta.name]))
            elif digest in wanted and digest not in prepared:
                prepared[digest] = meta.name
            else:
                self._unwanted_templates.add(meta.name)
                self._writes.append(requests.delete(POD_TEMPLATE, meta))
        return prepared

    def _make_request(
        self, progress: Progress, wanted: WantedRequest, prepared: Mapping[str, str]
    ) -> None:
        """Add the next writes towards a check's request. Raises NameTaken."""
        workload, usual = self._workload, usual_name(self._workload, progress.check)
        chosen = naming.name_for_request(usual, wanted.digest, workload, self._view, self._now)
        if not chosen.is_free:
            self._wake(chosen.until)
            return
        pod_sets = []
        for requested in wanted.pod_sets:
            if name := prepared.get(_template_digest(wanted, requested)):
                pod_sets.append({"podTemplateRef": {"name": name}, "count": requested.pods})
            else:
                self._prepare_template(progress, wanted, requested, chosen.name)
        if len(pod_sets) < len(wanted.pod_sets):
            return
        spec = {
            "provisioningClassName": wanted.class_name,
            "parameters": dict(wanted.parameters),
            "podSets": pod_sets,
        }
        metadata = self._metadata(chosen.name, progress, wanted.digest, WORKLOAD, workload.meta)
        message = f'Created ProvisioningRequest: "{chosen.name}"'
        event = Event(WORKLOAD, workload.meta, "ProvisioningRequestCreated", message)
        obj = {"metadata": metadata, "spec": without_blanks(spec)}
        self._writes.append(requests.create(PROVISIONING_REQUEST, obj, [event]))

    def _prepare_template(
        self, progress: Progress, wanted: WantedRequest, requested: RequestedPods, request: str
    ) -> None:
        """Create a template, or first delete the old one that has its name. Raises NameTaken."""
        workload, digest = self._workload.meta, _template_digest(wanted, requested)
        chosen = naming.name_for_template(
            template_name(request, requested.pod_set.name),
            (workload.namespace, request),
            digest,
            self._unwanted_templates,
            self._view,
        )
        old = self._view.get(POD_TEMPLATE, (workload.namespace, chosen.name))
        if old is None:
            metadata = self._metadata(chosen.name, progress, digest, WORKLOAD, workload)
            self._create_template(metadata, requested)
        elif chosen.name not in self._unwanted_templates:
            # The garbage collector can take minutes to learn of a new CRD.
            self._writes.append(requests.delete(POD_TEMPLATE, old.meta))

    def _replace_lost_templates(
        self, progress: Progress, wanted: WantedRequest, request: ProvisioningRequest
    ) -> None:
        """Create again the templates of an open request, which the autoscaler cannot do without."""
        meta = request.meta
        if names.REQUEST_DIGEST_ANNOTATION in meta.annotations:
            used = list(request.pod_counts)
        else:
            used = [template_name(meta.name, each.pod_set.name) for each in wanted.pod_sets]
        for name, requested in zip(used, wanted.pod_sets, strict=False):
            if self._view.get(POD_TEMPLATE, (meta.namespace, name)) is None:
                digest = _template_digest(wanted, requested)
                metadata = self._metadata(name, progress, digest, PROVISIONING_REQUEST, meta)
                self._create_template(metadata, requested)
                # The template may have gone with its request, whose watch lags.
                self._reads.append(Read(PROVISIONING_REQUEST, *meta.key))

    def _create_template(self, metadata: Obj, requested: RequestedPods) -> None:
        template = pod_template(requested, metadata["namespace"], self._view)
        obj = {"metadata": metadata, "template": template}
        self._writes.append(requests.create(POD_TEMPLATE, obj))

    def _metadata(
        self, name: str, progress: Progress, digest: str, owner_kind: AnyKind, owner: Meta
    ) -> Obj:
        # A Workload is charged while it exists, so the autoscaler's finalizer must not keep it.
        reference = owner_kind.owner_reference(owner)._replace(controller=True)
        return {
            "name": name,
            "namespace": owner.namespace,
            "labels": {names.MANAGED: "true"},
            "annotations": {
                names.ADMISSION_CHECK_ANNOTATION: progress.check.name,
                names.RESERVATION_ANNOTATION: reservation_id(self._workload),
                names.REQUEST_DIGEST_ANNOTATION: digest,
            },
            "ownerReferences": [reference.to_obj()],
        }

    def _wake(self, moment: float | None) -> None:
        if moment is not None:
            self._wake_at = min(moment, self._wake_at or moment)


def _template_digest(wanted: WantedRequest, requested: RequestedPods) -> str:
    return f"{wanted.digest}-{requested.pod_set.name}"


def request_digest_in(digest: str) -> str:
    """Return the digest of a request, given that or the digest of one of its templates."""
    return digest.partition("-")[0]


def _hand_over(template: PodTemplate, request: ProvisioningRequest) -> Write:
    others = [owner for owner in template.meta.owners if not owner.controller]
    owners = [*others, PROVISIONING_REQUEST.owner_reference(request.meta, controller=True)]
    change = {"metadata": {"ownerReferences": [owner.to_obj() for owner in owners]}}
    return requests.patch(POD_TEMPLATE, template.meta, change)
