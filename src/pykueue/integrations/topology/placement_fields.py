"""What placement reads of a pod spec beside its requests, selectors and affinity."""

from pykueue.api.host_ports import host_ports
from pykueue.api.objects import Obj
from pykueue.api.records.cluster import claim_names
from pykueue.integrations.templates import same_fields


def same_placement_fields(one: Obj, other: Obj) -> bool:
    """A Workload that waits follows an edit of these, which may be what lets it fit."""
    if one == other:
        return True
    try:
        same = claim_names(one) == claim_names(other) and host_ports(one) == host_ports(other)
    except (AttributeError, TypeError):
        return True  # a malformed template is reported when it is placed
    return same and same_fields(one, other, ["topologySpreadConstraints"])
