"""Chooses the name for a new ProvisioningRequest or PodTemplate, where the usual one may be taken.

The usual name is Kueue's, which joins several names with dashes. So the Workload `a-b` with the
check `c` gets the same one as the Workload `a` with the check `b-c`, and anyone may have an object
of that name too. What is someone else's is neither used nor deleted, and the new object gets
another name. What is left from the Workload's own past is deleted first.
"""

from collections.abc import Container
from typing import NamedTuple

from pykueue.api.objects import Key
from pykueue.api.provisioning import POD_TEMPLATE, PROVISIONING_REQUEST, other_name
from pykueue.api.records.provisioning import PodTemplate
from pykueue.api.records.workload import Workload
from pykueue.controllers.provisioning.progress import controlling_workload
from pykueue.core.view import View

# An autoscaler that keeps a deleted request may still be giving its nodes back, so it gets some
# time. But a finalizer that nobody removes must not keep the Workload's quota idle for ever.
SECONDS_TO_AWAIT_DELETION = 300


class NameTaken(Exception):
    """Both names that an object could have are someone else's."""


class Name(NamedTuple):
    """A name for a new object."""

    name: str
    is_free: bool = True  # Otherwise it will be, once an old object of the Workload is gone.
    until: float | None = None  # when to stop waiting for that


def name_for_request(usual: str, digest: str, workload: Workload, view: View, now: float) -> Name:
    """Return the name for a new request with this digest. Raises NameTaken."""
    for name in (usual, other_name(usual, digest)):
        holder = view.get(PROVISIONING_REQUEST, (workload.meta.namespace, name))
        if holder is None:
            return Name(name)
        if controlling_workload(holder) != workload.meta.key:
            continue
        if holder.meta.deleted_at is None:
            return Name(name, is_free=False)
        if now < (until := holder.meta.deleted_at + SECONDS_TO_AWAIT_DELETION):
            return Name(name, is_free=False, until=until)
    raise NameTaken(f"The ProvisioningRequests {usual} and {name} exist already: delete one")


def name_for_template(
    usual: str, request: Key, digest: str, unwanted: Container[str], view: View
) -> Name:
    """Return the name for a new template of the request that is to be made. Raises NameTaken.

    `unwanted` has the names of the Workload's own templates that are about to be deleted.
    """
    namespace, request_name = request
    for name in (usual, other_name(usual, digest)):
        holder = view.get(POD_TEMPLATE, (namespace, name))
        if holder is None:
            return Name(name)
        if name in unwanted or _is_left_by(request_name, holder):
            return Name(name, is_free=False)
    raise NameTaken(f"The PodTemplates {usual} and {name} exist already: delete one")


def _is_left_by(request: str, template: PodTemplate) -> bool:
    """Return whether a request of this name, which is now free, has left the template behind."""
    owner = template.meta.controller
    if owner is None or template.meta.deleting:
        return False
    return PROVISIONING_REQUEST.is_kind_of(owner) and owner.name == request
