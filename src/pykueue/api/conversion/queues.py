"""Converts the kinds other than Workload whose versions differ.

Each function works in place. An upgrade goes to v1beta2, and a downgrade to v1beta1.
"""

from pykueue.api.conversion.fields import (
    V1BETA2_FIELDS,
    part,
    rename,
    require_v1beta2,
    stow,
    take,
    unstow,
)
from pykueue.api.objects import Obj, ensure

_POLICY = "concurrentAdmissionPolicy"


def upgrade_cluster_queue(obj: Obj) -> None:
    spec = part(obj, "spec")
    rename(spec, "cohort", "cohortName")
    # If both are set, the list wins. A manifest with the list that is applied a second time meets
    # the strategy into which the first time was converted.
    if checks := spec.pop("admissionChecks", None):
        if not isinstance(checks, list):
            raise ValueError("spec.admissionChecks must be a list")
        rules = [{"name": name} for name in dict.fromkeys(checks)]
        spec["admissionChecksStrategy"] = {"admissionChecks": rules}
    elif not part(spec, "admissionChecksStrategy").get("admissionChecks"):
        spec.pop("admissionChecksStrategy", None)
    fungibility = part(spec, "flavorFungibility")
    for field, older in (("whenCanBorrow", "Borrow"), ("whenCanPreempt", "Preempt")):
        if fungibility.get(field) == older:
            fungibility[field] = "MayStopSearch"
    if restored := take(unstow(obj, V1BETA2_FIELDS), _POLICY):
        require_v1beta2("ClusterQueue", {"spec": restored})
        ensure(obj, "spec").update(restored)
    part(obj, "status").pop("pendingWorkloadsStatus", None)
    drop_past_usage(obj)


def downgrade_cluster_queue(obj: Obj) -> None:
    spec = part(obj, "spec")
    rename(spec, "cohortName", "cohort")
    stow(obj, V1BETA2_FIELDS, take(spec, _POLICY))


def drop_past_usage(obj: Obj) -> None:
    """Remove the usage that only a LocalQueue's status has in v1beta2."""
    part(obj, "status", "fairSharing").pop("admissionFairSharingStatus", None)


def upgrade_local_queue(obj: Obj) -> None:
    status = part(obj, "status")
    rename(status, "flavorUsage", "flavorsUsage")
    status.pop("flavors", None)


def downgrade_local_queue(obj: Obj) -> None:
    rename(part(obj, "status"), "flavorsUsage", "flavorUsage")


def upgrade_worker_cluster(obj: Obj) -> None:
    """Move a MultiKueueCluster's kubeconfig or profile into `clusterSource`."""
    spec = part(obj, "spec")
    source = take(spec, "kubeConfig", "clusterProfileRef")
    if "clusterProfileRef" in source and not part(source, "kubeConfig").get("location"):
        source.pop("kubeConfig", None)
    spec["clusterSource"] = source


def downgrade_worker_cluster(obj: Obj) -> None:
    """Move a MultiKueueCluster's kubeconfig or profile out of `clusterSource`."""
    spec = part(obj, "spec")
    spec.update(spec.pop("clusterSource", None) or {})
    spec.setdefault("kubeConfig", {"location": "", "locationType": "Secret"})  # v1beta1 requires it
