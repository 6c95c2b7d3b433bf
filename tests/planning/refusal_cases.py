"""Manifests that a CRD's own rules accept or refuse.

test_crd_rules.py gives them to `plan`, and e2e/core/test_plan_refusals.py to a real API server.
"""

from typing import NamedTuple

from pykueue.api.objects import merged
from tests import builders as b

HOSTNAME = "kubernetes.io/hostname"


class Case(NamedTuple):
    manifest: dict
    field: str | None = None  # None if the manifest is accepted
    message: str = ""
    before: dict | None = None  # applied first, which makes the manifest an update


def v1beta1(obj):
    return obj | {"apiVersion": "kueue.x-k8s.io/v1beta1"}


def topology(*labels):
    return b.obj(b.KUEUE, "Topology", "t", spec={"levels": [{"nodeLabel": n} for n in labels]})


def tolerating(*tolerations):
    return b.flavor(tolerations=list(tolerations))


def with_pod_sets(*fields):
    return b.workload(podSets=[{"count": 2, "template": b.template()} | f for f in fields])


def with_class(kind, **spec):
    return b.workload(
        priorityClassRef={"group": "kueue.x-k8s.io", "kind": kind, "name": "high"}, **spec
    )


def check(controller):
    return b.obj(b.KUEUE, "AdmissionCheck", "check", spec={"controllerName": controller})


BORROWING = b.cluster_queue(quotas={"default": {"cpu": {"nominalQuota": 1, "borrowingLimit": 1}}})
TWO_COVERED = b.resource_group({"default": {"cpu": 1}}) | {"coveredResources": ["cpu", "memory"]}
ON_RACKS = b.flavor(topologyName="t", nodeLabels={"pool": "a"})
NO_MINIMUM = "minCount should be positive and less or equal to count"

CASES = {
    "a known taint effect": Case(b.flavor(nodeTaints=[{"key": "a", "effect": "NoExecute"}])),
    "an unknown taint effect": Case(
        b.flavor(nodeTaints=[{"key": "a", "effect": "Nope"}]),
        "spec.nodeTaints",
        "supported taint effect values: 'NoSchedule', 'PreferNoSchedule', 'NoExecute'",
    ),
    "a toleration of all": Case(tolerating({"operator": "Exists"})),
    "Exists with a value": Case(
        tolerating({"key": "a", "operator": "Exists", "value": "b"}),
        "spec.tolerations",
        "a value must be empty when 'operator' is 'Exists'",
    ),
    "eight tolerations without the field that a rule reads": Case(
        tolerating(*[{"value": "b"}] * 8),
        "spec.tolerations",
        "operator must be Exists when 'key' is empty",
    ),
    "a topology without labels": Case(
        b.flavor(topologyName="t"), "spec", "at least one nodeLabel is required"
    ),
    "new labels without a topology": Case(b.flavor(nodeLabels={"a": "b"}), before=b.flavor()),
    "new labels with a topology": Case(
        merged(ON_RACKS, {"spec": {"nodeLabels": {"pool": "b"}}}),
        "spec",
        "nodeLabels are immutable when topologyName is set",
        ON_RACKS,
    ),
    "a level twice": Case(topology("rack", "rack"), "spec.levels", "must be unique"),
    "the hostname above a level": Case(
        topology(HOSTNAME, "rack"), "spec.levels", "can only be used at the lowest level"
    ),
    "a new level above the hostname": Case(topology("rack", HOSTNAME), before=topology(HOSTNAME)),
    "a new level otherwise": Case(
        topology("block", "rack"), "spec.levels", "field is immutable", topology("rack")
    ),
    "borrowing in a cohort": Case(merged(BORROWING, {"spec": {"cohortName": "all"}})),
    "borrowing in a v1beta1 cohort": Case(v1beta1(merged(BORROWING, {"spec": {"cohort": "all"}}))),
    "borrowing alone": Case(BORROWING, "spec", "borrowingLimit must be nil when cohort is empty"),
    "a flavor that lacks a resource": Case(
        b.cluster_queue(resourceGroups=[TWO_COVERED]),
        "spec.resourceGroups[0]",
        "flavors must have the same number of resources as the coveredResources",
    ),
    "a preference against a default": Case(
        b.cluster_queue(flavorFungibility={"preference": "BorrowingOverPreemption"}),
        "spec.flavorFungibility",
        "preference can only be set when both",
    ),
    "the same target": Case(b.local_queue(stopPolicy="Hold"), before=b.local_queue()),
    "another target": Case(
        b.local_queue(target="other"), "spec.clusterQueue", "field is immutable", b.local_queue()
    ),
    "another controller": Case(
        check("example.com/b"), "spec.controllerName", "field is immutable", check("example.com/a")
    ),
    "a minimum at the count": Case(with_pod_sets({"minCount": 2})),
    "a minimum above the count": Case(
        with_pod_sets({"minCount": 3}), "spec.podSets[0]", NO_MINIMUM
    ),
    "a minimum above the count in v1beta1": Case(
        v1beta1(with_pod_sets({"minCount": 3})), "spec.podSets[0]", NO_MINIMUM
    ),
    "two pod sets of one name": Case(with_pod_sets({}, {}), "spec.podSets[1]", "Duplicate value"),
    "a class without a priority": Case(
        with_class("WorkloadPriorityClass"), "spec", "priority should not be nil"
    ),
    "a class of another group": Case(
        with_class("PriorityClass", priority=1),
        "spec.priorityClassRef",
        "only the WorkloadPriorityClass kind is allowed",
    ),
    "another queue without quota reserved": Case(b.workload(queue="b"), before=b.workload()),
}
