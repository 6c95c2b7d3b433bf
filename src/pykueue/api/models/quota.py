"""Quota and its use, as ClusterQueues, Cohorts and LocalQueues state them."""

from typing import Annotated

from annotated_types import Len, MaxLen

from pykueue.api.models.base import CelRule, Model, Old, new
from pykueue.api.models.common import (
    ATOMIC,
    BY_NAME,
    Conditions,
    Int32,
    Int64,
    ObjectName,
    Quantity,
    Time,
)


class ResourceQuota(Model):
    name: str
    """The resource, such as cpu or nvidia.com/gpu."""
    nominal_quota: Quantity
    """The amount that is owned here."""
    borrowing_limit: Quantity | None = None
    """The most that may be used beyond the nominal quota. Needs a cohort above; unset, no limit."""
    lending_limit: Quantity | None = None
    """The most unused quota that others may borrow. Needs a cohort above; unset, all of it."""


class FlavorQuotas(Model):
    name: ObjectName
    """A ResourceFlavor. A ClusterQueue is inactive while one of its flavors is missing."""
    resources: Annotated[list[ResourceQuota], Len(1, 64), BY_NAME]
    """A quota for each covered resource, in the same order."""


class ResourceGroup(Model):
    rules = (
        CelRule(
            "self.flavors.all(x, size(x.resources) == size(self.coveredResources))",
            "flavors must have the same number of resources as the coveredResources",
        ),
    )

    covered_resources: Annotated[list[str], Len(1, 64), new(ATOMIC)]
    """Resources that a pod set gets from one flavor together."""
    flavors: Annotated[list[FlavorQuotas], Len(1, 64), BY_NAME]
    """The flavors to try, in order."""


ResourceGroups = Annotated[list[ResourceGroup], MaxLen(16), ATOMIC]


class FairSharing(Model):
    weight: Quantity = 1
    """Usage is divided by this, so a greater weight gets more. With 0 it comes last."""


class PastUsage(Model):
    consumed_resources: dict[str, Quantity]
    """A decaying average of what was in use."""
    last_update: Time
    """When it was last sampled."""


class ShareStatus(Model):
    weighted_share: Int64
    """The largest share of a lendable resource that is borrowed, in thousandths, by weight."""
    admission_fair_sharing_status: Old[PastUsage | None] = None
    """Not filled in: see the LocalQueues."""


class ResourceUsage(Model):
    name: str
    """The resource."""
    total: Quantity | None = None
    """The amount that is reserved."""


class QueueStatus(Model):
    conditions: Conditions | None = None
    """Active says whether the queue can admit, and if not, why."""
    pending_workloads: Int32 | None = None
    """Workloads that wait for quota."""
    reserving_workloads: Int32 | None = None
    """Unfinished Workloads that have quota reserved."""
    admitted_workloads: Int32 | None = None
    """Unfinished Workloads that have quota reserved and have passed their admission checks."""
