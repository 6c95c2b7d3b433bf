"""Keeps a copy from creating the ProvisioningRequests that the real cluster refuses.

The API server of a copy refuses nothing. So a job that is stuck on a webhook or a ResourceQuota
would seem to wait for the autoscaler, on a request that does not exist.
"""

from pykueue.api import names
from pykueue.api.kinds import WORKLOAD
from pykueue.api.objects import dig
from pykueue.api.provisioning import PROVISIONING_REQUEST, REFUSED_CREATE
from pykueue.controllers.provisioning.progress import REQUESTS_BY_WORKLOAD, progress_of
from pykueue.controllers.provisioning.wanted import reservation_id
from pykueue.core.requests import Outcome, Request, Result, Write
from pykueue.core.view import View

REFUSED_IN_THE_CLUSTER = "in the cluster, its check says"
_CREATE = "create", PROVISIONING_REQUEST


class RefusedRequests:
    """The Pending checks that, as they were read, tell of a refusal and have no request."""

    def __init__(self, view: View) -> None:
        self._messages = {
            (workload.meta.uid, reservation_id(workload), each.check.name): each.check.message
            for workload in view.all(WORKLOAD)
            for each in progress_of(workload, view)
            if each.wanted and each.check.message.startswith(REFUSED_CREATE)
            if not view.count(REQUESTS_BY_WORKLOAD, workload.meta.key)
        }

    def answer(self, request: Request) -> Result | None:
        """Return the refusal of a request of the engine's, or None if it is to be carried out."""
        if not isinstance(request, Write) or (request.verb, request.kind) != _CREATE:
            return None
        metadata = request.body["metadata"]
        marks = names.RESERVATION_ANNOTATION, names.ADMISSION_CHECK_ANNOTATION
        key = (
            metadata["ownerReferences"][0]["uid"],
            *(dig(metadata, "annotations", m) for m in marks),
        )
        if (message := self._messages.get(key)) is None:
            return None
        return Result(Outcome.REFUSED, message=f"{REFUSED_IN_THE_CLUSTER}: {message}")
