"""Validates edits of a pod that counts for a Workload, whatever kind of job created the pod.

The tracker relies on a pod's Workload annotation and pod set label, so those cannot change while
the pod is live. Users cannot remove our scheduling gates either. A resize must fit into the queue's
unused quota, unless it comes from an autoscaler or a cluster admin. For a non-preemptible Workload
that is the unused nominal quota. No resize may take room that a reservation holds. A pod without
the annotation has only its gates checked.
"""

from collections import Counter
from collections.abc import Iterator
from contextlib import nullcontext

from pykueue.api import names
from pykueue.api.faults import Fault
from pykueue.api.kinds import NAMESPACE, WORKLOAD, WORKLOAD_PRIORITY_CLASS
from pykueue.api.preemptible import class_name, is_non_preemptible
from pykueue.api.quantity import format_amount
from pykueue.api.records.cluster import Pod
from pykueue.api.records.workload import Workload
from pykueue.api.selectors import selects
from pykueue.api.settings import Settings
from pykueue.controllers.live_pods.charges import Charges
from pykueue.controllers.live_pods.excess import LivePodShape
from pykueue.controllers.live_pods.limits import beyond_any_quota
from pykueue.integrations.contract import Review
from pykueue.integrations.gates import GATES_IN_ORDER
from pykueue.integrations.pods.shapes import exceeds
from pykueue.integrations.pods.workload_pods import workload_key
from pykueue.integrations.validation import annotation_field, label_field

_FIXED = "cannot change, because it says which quota the pod uses: delete the pod instead"
_RESOURCES = "spec.containers[*].resources"


def edit_faults(review: Review, charges: Charges, settings: Settings) -> Iterator[Fault]:
    """Yield the reasons to deny an update of a pod. A creation has none."""
    if review.old is None:
        return
    old, new = Pod.parse(review.old), Pod.parse(review.obj)
    if removed := sorted((set(old.gates) - set(new.gates)) & set(GATES_IN_ORDER)):
        message = f"{removed[0]} comes off by itself once the pod has its quota and its place"
        yield Fault("spec.schedulingGates", message)
    if old.has_ended or old.workload is None or names.ADMISSION_GATE in old.gates:
        return
    if new.workload != old.workload:
        key = names.FIRST_SLICE_ANNOTATION
        is_same_chain = new.meta.annotations.get(key) == old.meta.annotations.get(key)
        yield Fault(annotation_field(names.WORKLOAD_ANNOTATION if is_same_chain else key), _FIXED)
    elif LivePodShape.of(new).pod_set != LivePodShape.of(old).pod_set:
        yield Fault(label_field(names.POD_SET_LABEL), _FIXED)
    elif workload_key(old) is None and workload_key(new) is not None:
        yield Fault("metadata", "a job's pod cannot take the marks of a pod that is queued itself")
    elif exceeds(new.requests, old.requests):
        workload = review.lookup(WORKLOAD, charges.live_pods.workload_of(old) or old.workload)
        if workload and workload.has_quota_reservation:
            class_key = "", class_name(workload.priority_class)
            may_borrow = not is_non_preemptible(review.view.get(WORKLOAD_PRIORITY_CLASS, class_key))
            new = charges.live_pods.with_devices(new)
            trusted = _is_trusted(review, settings)
            faults = list(
                _resize_faults(new, workload, charges, trusted=trusted, may_borrow=may_borrow)
            )
            yield from faults or _reservation_faults(old, new, workload, charges)


def _resize_faults(
    pod: Pod, workload: Workload, charges: Charges, trusted: bool, may_borrow: bool
) -> Iterator[Fault]:
    """Yield the reasons why a pod may not grow to its new size.

    A `trusted` user may exceed the unused quota, but not what the queue could ever grant.
    """
    queue = charges.quota_of(workload)
    if queue is None:
        return
    before = charges.live_pods.excess(workload.meta.key)
    after = charges.live_pods.excess_with(workload, pod)
    if amount := beyond_any_quota(queue, after.growth.get(LivePodShape.of(pod), {}), workload):
        yield Fault(_RESOURCES, f"the pod would request {amount}: submit it anew, and smaller")
        return
    if trusted:
        return
    if names.ELASTIC_GATE in pod.gates:
        # It is not charged yet, so any number of such pods could count on the same unused quota.
        yield Fault(_RESOURCES, "the pod still waits for a slot: resize it once it has started")
        return
    unused = (
        "unused" if may_borrow else "of its own unused, and non-preemptible work may not borrow"
    )
    for flavor_resource, amount_after in after.usage.items():
        flavor, resource = flavor_resource
        more = amount_after - before.usage.get(flavor_resource, 0)
        with nullcontext() if may_borrow else queue.without_borrowing():
            free = queue.available(flavor_resource)
        if more > free:
            yield Fault(
                _RESOURCES,
                f"the resize needs {format_amount(resource, more)} {resource} more of flavor "
                f"{flavor}, and ClusterQueue {queue.name} has {format_amount(resource, free)} "
                f"{unused}: ask for less, or try again when quota is free",
            )


def _reservation_faults(
    old: Pod, new: Pod, workload: Workload, charges: Charges
) -> Iterator[Fault]:
    """Yield the reason to refuse a resize that would delay a reservation, whoever asks for it."""
    running = charges.running(workload)
    if running is None:
        return
    more = Counter(charges.live_pods.excess_with(workload, new).usage)
    more.subtract(charges.live_pods.excess(workload.meta.key).usage)
    on_node = Counter(new.requests) - Counter(old.requests)
    if delayed := running.delayed_by_growth(more, new.node, on_node):
        yield Fault(
            _RESOURCES,
            f"the resize would delay {delayed.describe(workload.meta.namespace)}: "
            "ask for less, or try again when that job has started",
        )


def _is_trusted(review: Review, settings: Settings) -> bool:
    """Return whether the user is a cluster admin, or counts as an autoscaler.

    Any service account of a namespace that pykueue does not manage counts as one.
    """
    if "system:masters" in review.user.groups:
        return True
    prefix, *account = review.user.name.rsplit(":", 2)
    if prefix != "system:serviceaccount" or len(account) != 2:
        return False
    namespace = review.lookup(NAMESPACE, ("", account[0]))
    return namespace is not None and not selects(settings.managed_namespaces, namespace.meta.labels)
