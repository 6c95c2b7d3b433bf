"""Which requests the API server sends to the manager, as the chart's `webhooks.yaml` has it."""

from tests.simulator import raw


def is_reviewed(obj, old, subresource, mutating):
    if obj["apiVersion"].startswith(raw.PREFIX):
        return (
            old is None or not mutating or (not subresource and raw.annotation(old, raw.RESUMABLE))
        )
    is_queued = _is_queued(obj) or (old and _is_queued(old))
    if obj["kind"] != "Pod":
        return old is None or is_queued or not mutating
    if old is None:
        return is_queued or (mutating and not _is_of_an_admitted_job(obj))
    if mutating:
        return False
    changes_charge = subresource == "resize" or _admission_fields(obj) != _admission_fields(old)
    return (is_queued and not subresource) or (changes_charge and raw.annotation(old, raw.WORKLOAD))


def _is_queued(obj):
    return (
        raw.label(obj, raw.QUEUE) or raw.label(obj, raw.MANAGED) or raw.annotation(obj, raw.PARENT)
    )


def _is_of_an_admitted_job(pod):
    return raw.annotation(pod, raw.WORKLOAD) and raw.at(raw.controller(pod), "kind") == "Job"


def _admission_fields(pod):
    """Return the fields that tie a pod to its admission."""
    annotations = [raw.annotation(pod, key) for key in (raw.WORKLOAD, raw.FIRST_SLICE, raw.ROLE)]
    return raw.gates(pod), raw.label(pod, raw.POD_SET), annotations
