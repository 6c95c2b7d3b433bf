"""The fields that placement reads in a pod spec, besides its requests, selectors and affinity."""

from pykueue.api.host_ports import host_ports
from pykueue.api.objects import Obj
from pykueue.api.records.cluster import claim_names
from pykueue.integrations.templates import same_fields


def same_placement_fields(one: Obj, other: Obj) -> bool:
    """Return whether two pod specs have the same claims, host ports and spread constraints.

    A pending Workload is updated after an edit of these, since the edit may be what lets it fit.
    """
    if one == other:
        return True
    try:
        same = claim_names(one) == claim_names(other) and host_ports(one) == host_ports(other)
    except (AttributeError, TypeError):
        return True  # a malformed template is reported when it is placed
    return same and same_fields(one, other, ["topologySpreadConstraints"])
