"""Work whose pods wait behind the admission gate: Pods, pod groups and serving objects.

Start with `reconciler`. For each Workload, one of `single`, `group` and `serving` describes its
pods as a `WorkloadPods`. From that alone `steps` decides the writes and the report, so starting and
stopping is the same for every kind.
"""

from pykueue.api.kinds import AnyKind
from pykueue.api.settings import Settings
from pykueue.integrations.contract import Integration
from pykueue.integrations.ownership import Ownership
from pykueue.integrations.pods.pod_meta import POD_FRAMEWORK
from pykueue.integrations.pods.reconciler import PodReconciler
from pykueue.integrations.pods.serving_objects import SERVING_KINDS


def queued_kinds(settings: Settings) -> list[AnyKind]:
    """Return the enabled serving kinds, whose queue covers the objects that they own."""
    return [kind for name, kind in SERVING_KINDS.items() if name in settings.frameworks]


def build(settings: Settings, ownership: Ownership) -> list[Integration]:
    """Return the pod integration in a list, or an empty list if none of its kinds is enabled."""
    enabled = POD_FRAMEWORK in settings.frameworks or queued_kinds(settings)
    return [PodReconciler(settings, ownership)] if enabled else []
