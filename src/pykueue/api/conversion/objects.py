"""The entry point of conversion, with the table of the kinds whose versions differ."""

from collections.abc import Callable

from pykueue.api.conversion import queues, workloads
from pykueue.api.names import GROUP
from pykueue.api.objects import Obj, clone
from pykueue.api.syntax import quoted

V1BETA1, V1BETA2 = f"{GROUP}/v1beta1", f"{GROUP}/v1beta2"

# By kind and target version. Without an entry, only `apiVersion` changes.
_STEPS: dict[tuple[str, str], Callable[[Obj], None]] = {
    ("Workload", V1BETA2): workloads.upgrade,
    ("Workload", V1BETA1): workloads.downgrade,
    ("ClusterQueue", V1BETA2): queues.upgrade_cluster_queue,
    ("ClusterQueue", V1BETA1): queues.downgrade_cluster_queue,
    ("LocalQueue", V1BETA2): queues.upgrade_local_queue,
    ("LocalQueue", V1BETA1): queues.downgrade_local_queue,
    ("Cohort", V1BETA2): queues.drop_past_usage,
    ("MultiKueueCluster", V1BETA2): queues.upgrade_worker_cluster,
    ("MultiKueueCluster", V1BETA1): queues.downgrade_worker_cluster,
}


class ConversionError(ValueError):
    """An object has an unknown version or is malformed. The message is for its author."""


def convert(obj: Obj, api_version: str) -> Obj:
    """Return a copy of an object in an API version, or raise ConversionError."""
    for version in (obj.get("apiVersion"), api_version):
        if version not in (V1BETA1, V1BETA2):
            raise ConversionError(
                f"cannot convert {_name(obj)}: {quoted(version)} is not {V1BETA1} or {V1BETA2}"
            )
    result = clone(obj) | {"apiVersion": api_version}
    step = _STEPS.get((str(obj.get("kind")), api_version))
    if step and obj["apiVersion"] != api_version:
        try:
            step(result)
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            # The API server asks for conversions before it checks an object against its schema.
            cause = f"{error} is missing" if isinstance(error, KeyError) else error
            raise ConversionError(
                f"cannot convert {_name(obj)} to {api_version}, as it is malformed: {cause}. "
                "Compare it with `kubectl explain`."
            ) from error
    return result


def _name(obj: Obj) -> str:
    metadata = obj.get("metadata")
    return f"{obj.get('kind')} {quoted(metadata.get('name') if isinstance(metadata, dict) else '')}"
