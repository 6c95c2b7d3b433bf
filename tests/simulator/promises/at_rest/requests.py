"""Check ProvisioningRequests at rest: each is needed and acted on, and none is lacking."""

from tests.simulator import raw, slices
from tests.simulator.promises.at_rest.cluster import dead_end
from tests.simulator.promises.provisioning import (
    check_order,
    has_lost_its_chain,
    needing_capacity,
    serves_a_later_slice,
)
from tests.simulator.promises.violation import Violation


def check(server, provisioning, options):
    """`provisioning` is the ProvisioningCheck that has followed the history."""
    admission_check = server.get("AdmissionCheck", raw.CAPACITY)
    config = server.get("ProvisioningRequestConfig", raw.CAPACITY)
    is_served = admission_check and "ProvisioningRequest" not in server.unserved
    if admission_check and raw.has(admission_check, "Active") != bool(is_served and config):
        raise dead_end(admission_check, "is wrong about whether it is active")
    needed = []
    for workload in server.all("Workload"):
        if not raw.has_quota_reservation(workload) or raw.has(workload, "Evicted"):
            continue
        requests = provisioning.requests_for(workload, server)
        # Pods go on using a request after its check is taken off their queue.
        if raw.capacity_state(workload) or raw.has(workload, "Admitted"):
            needed += requests
        if raw.capacity_state(workload) and is_served:
            _check_workload(workload, requests, config, server)
    keeps_evicted = "CleanupProvisioningRequestsOnEviction" in options.get("without", "")
    for request in server.all("ProvisioningRequest"):
        if request not in needed and not _may_stay(request, server, keeps_evicted):
            raise dead_end(request, "is left, though nothing needs it")
    _check_templates(server)


def _check_workload(workload, requests, config, server):
    if any(raw.has(each, "CapacityRevoked") and not raw.deleting(each) for each in requests):
        raise Violation(6, f"{raw.title(workload)} stays active, though its capacity is revoked")
    can_ask = config and all(server.get("ResourceFlavor", each) for each in raw.flavors(workload))
    if raw.capacity_state(workload) != "Pending" or not can_ask or _is_in_the_way(workload, server):
        return
    requests = [each for each in requests if not raw.deleting(each)]
    if len(requests) != 1:
        raise dead_end(workload, f"has quota, and waits with {len(requests)} requests")
    [request] = requests
    if raw.has(request, "Provisioned") or raw.has(request, "Failed"):
        raise dead_end(request, "is answered, but its Workload still waits")
    if not (ordered := raw.ordered(request, server)):
        raise dead_end(request, "lacks a PodTemplate, so the autoscaler cannot answer")
    inherited = slices.inherited_slots(workload, server)
    if not has_lost_its_chain(workload, server):
        check_order(ordered, workload, needing_capacity(workload, config, inherited))
    fields = ("provisioningClassName", "parameters")
    if any(request["spec"].get(field) != config["spec"].get(field) for field in fields):
        raise dead_end(request, "is open, but not as its config says")
    if raw.has(request, "Accepted") and raw.capacity_check(workload)["message"] != "Expected soon":
        raise dead_end(workload, "does not pass on the autoscaler's estimate")


def _is_in_the_way(workload, server):
    """Return whether finalizers or orphans have taken both names that a new object can have."""
    objects = (*server.all("ProvisioningRequest"), *server.all("PodTemplate"))
    left = (each for each in objects if raw.deleting(each) or not raw.owners(each))
    kinds = [each["kind"] for each in left if raw.work(each) == raw.work(workload)]
    return len(kinds) > len(set(kinds))


def _may_stay(request, server, keeps_evicted):
    """What is being deleted may stay, and so may what a user has orphaned."""
    owner = raw.controller(request)
    if raw.deleting(request) or owner is None:
        return True
    workload = server.follow(owner)
    if workload and serves_a_later_slice(request, workload, server):
        return True
    is_between = workload and (raw.has(workload, "Evicted") or not raw.admission(workload))
    return keeps_evicted and is_between and not raw.has(workload, "Finished")


def _check_templates(server):
    used = {key for each in server.all("ProvisioningRequest") for key in raw.template_keys(each)}
    for template in server.all("PodTemplate"):
        owner = raw.controller(template)
        if raw.key(template) in used or raw.deleting(template) or owner is None:
            continue
        workload = server.follow(owner)
        if not (raw.has_quota_reservation(workload) and _is_in_the_way(workload, server)):
            raise dead_end(template, "is left, though no request refers to it")
