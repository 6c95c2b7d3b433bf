"""What a Workload was given: flavors, quota and topology domains."""

from typing import Annotated, Literal

from annotated_types import Len, MaxLen

from pykueue.api.models.base import REQUIRED, CelRule, Instead, Model, New, Old, new, old
from pykueue.api.models.common import (
    ATOMIC,
    BY_NAME,
    Count,
    DnsLabel,
    ObjectName,
    Positive,
    Quantity,
    exactly_one_of,
)

_LabelPart = Annotated[str, MaxLen(63)]


class IndividualValues(Model):
    prefix: _LabelPart | None = None
    """Text before each root."""
    roots: Annotated[list[_LabelPart], Len(1, 100_000), ATOMIC]
    """The part that differs, for each domain."""
    suffix: _LabelPart | None = None
    """Text after each root."""


class LevelValues(Model):
    rules = (
        exactly_one_of(
            "universal", "individual", rule="has(self.universal) != has(self.individual)"
        ),
    )

    universal: _LabelPart | None = None
    """The label value of every domain in the slice."""
    individual: IndividualValues | None = None
    """A label value for each domain."""


class PodCounts(Model):
    rules = (exactly_one_of("universal", "individual"),)

    universal: Positive | None = None
    """The number in every domain."""
    individual: Annotated[list[Positive], Len(1, 100_000), ATOMIC] | None = None
    """A number for each domain."""


class AssignmentSlice(Model):
    rules = (
        CelRule(
            "!has(self.podCounts.individual) || "
            "size(self.podCounts.individual) == self.domainCount",
            "podCounts.individual must have length equal to domainCount",
        ),
        CelRule(
            "self.valuesPerLevel.all(x, "
            "!has(x.individual) || size(x.individual.roots) == self.domainCount)",
            "valuesPerLevel.individual, if set, must have roots of length equal to domainCount of "
            "this TopologyAssignmentSlice",
        ),
    )

    domain_count: Positive
    """How many domains the slice describes."""
    values_per_level: Annotated[list[LevelValues], Len(1, 16), ATOMIC]
    """Their label values, with an entry for each level."""
    pod_counts: PodCounts
    """The pods in them."""


class TopologyDomainAssignment(Model):
    values: Annotated[list[str], Len(1, 16), ATOMIC]
    """Its label value at each level."""
    count: Positive
    """The pods in it."""


class TopologyAssignment(Model):
    rules = (
        new(
            CelRule(
                "self.slices.all(x, size(x.valuesPerLevel) == size(self.levels))",
                "valuesPerLevel must have the same length as the number of levels in this "
                "TopologyAssignment",
            )
        ),
    )

    levels: Annotated[list[Annotated[str, new(MaxLen(317))]], Len(1, 16), ATOMIC]
    """The node labels that identify a domain. The hostname alone, if the Topology has it."""
    slices: New[Annotated[list[AssignmentSlice], MaxLen(1000), ATOMIC]]
    """The domains, in runs that are written compactly."""
    domains: Old[list[TopologyDomainAssignment]]
    """The domains that get pods."""


class PodSetAssignment(Model):
    name: Annotated[DnsLabel, old(REQUIRED)] = "main"
    """The pod set."""
    count: Count | None = None
    """The pods that were admitted, which can be fewer than were asked for."""
    flavors: dict[str, ObjectName] | None = None
    """The flavor of each resource."""
    resource_usage: dict[str, Quantity] | None = None
    """The quota that was charged for all of these pods."""
    topology_assignment: TopologyAssignment | None = None
    """Where the pods go."""
    delayed_topology_request: Annotated[
        Literal["Pending", "Ready"] | None, new(MaxLen(7)), old(Instead(str | None))
    ] = None
    """Pending while placing the pods has to wait for the admission checks."""


class Admission(Model):
    cluster_queue: Annotated[ObjectName | None, old(REQUIRED)] = None
    """The ClusterQueue in which it has quota reserved."""
    pod_set_assignments: Annotated[
        list[PodSetAssignment] | None, MaxLen(18), BY_NAME, old(REQUIRED)
    ] = None
    """What each pod set got."""
