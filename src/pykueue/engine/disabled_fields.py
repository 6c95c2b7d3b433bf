"""Hides the annotations and fields whose feature gate is off.

Objects pass through here on their way to the store and to the integrations' webhooks, so code that
reads such a field need not check its gate. Nothing is removed from the cluster, since our patches
leave out what we do not see.
"""

from pykueue.api import names
from pykueue.api.objects import Obj, dig
from pykueue.api.settings import Settings
from pykueue.integrations.pods import pod_meta

_LONGEST_LABEL_VALUE = 63
_SERVING_FRAMEWORKS = (pod_meta.STATEFUL_SET_FRAMEWORK, pod_meta.LEADER_WORKER_SET_FRAMEWORK)


def without_disabled_fields(obj: Obj, settings: Settings) -> Obj:
    """Return a shallow copy of `obj` without the disabled fields, or `obj` if it has none."""
    if not settings.disabled_gates:
        return obj
    if hidden := disabled_annotations(obj, settings):
        shown = {k: v for k, v in obj["metadata"]["annotations"].items() if k not in hidden}
        obj = obj | {"metadata": obj["metadata"] | {"annotations": shown}}
    if not settings.enabled("ReclaimablePods") and dig(obj, "status", "reclaimablePods"):
        obj = obj | {"status": obj["status"] | {"reclaimablePods": None}}
    return obj


def disabled_annotations(obj: Obj, settings: Settings) -> dict[str, str]:
    """Return those of an object's annotations that are to be hidden."""
    annotations = dig(obj, "metadata", "annotations") or {}
    keys = [] if settings.enabled("AdmissionGatedBy") else [names.ADMISSION_GATED_BY_ANNOTATION]
    if not settings.enabled("ElasticJobsViaWorkloadSlices"):
        keys += names.ELASTIC_JOB_ANNOTATION, names.REPLACES_ANNOTATION
    # We name the Workload of a serving object's pod, and may have done so with the gate on.
    of_serving_object = annotations.get(names.SUSPENDING_PARENT_ANNOTATION) in _SERVING_FRAMEWORKS
    if not settings.enabled("WorkloadIdentifierAnnotations") and not of_serving_object:
        keys.append(pod_meta.GROUP_NAME)
        # A name that is too long for a label can only be an annotation, so it stays visible.
        fits_a_label = len(annotations.get(names.PREBUILT_WORKLOAD, "")) <= _LONGEST_LABEL_VALUE
        if fits_a_label or dig(obj, "metadata", "labels", names.PREBUILT_WORKLOAD):
            keys.append(names.PREBUILT_WORKLOAD)
    return {key: annotations[key] for key in keys if key in annotations}
