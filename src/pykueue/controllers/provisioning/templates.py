"""Makes the content of a PodTemplate, from which the autoscaler simulates a pod set's pods.

The autoscaler's pods never pass the API server. So the template must already have what would be
filled in there, or too few nodes would be found enough.
"""

from collections.abc import Sequence

from pykueue.api.objects import Obj, clone, ensure
from pykueue.api.records.packed import CONTAINER_LISTS
from pykueue.controllers.provisioning.wanted import container_requests
from pykueue.core.pod_defaults import class_overhead, limit_items
from pykueue.core.provisioning import RequestedPods
from pykueue.core.view import View
from pykueue.integrations.gates import GATES_IN_ORDER
from pykueue.integrations.pod_set_info import PodSetInfo, add_placement, remove_info

_OUR_GATES = PodSetInfo(gates=GATES_IN_ORDER)
_NO_IMAGE = "unknown"


def pod_template(requested: RequestedPods, namespace: str, view: View) -> Obj:
    """Return the `template` of a PodTemplate in this namespace."""
    template = clone(requested.pod_set.template)
    remove_info(template, _OUR_GATES)
    placement = PodSetInfo(node_selector=requested.node_selector, tolerations=requested.tolerations)
    add_placement(template, placement)
    spec = template["spec"]
    overhead = class_overhead(spec.get("runtimeClassName") or "", view)
    if overhead and not spec.get("overhead"):
        spec["overhead"] = overhead
    volumes = {volume.get("name") for volume in spec.get("volumes") or ()}
    for container in (each for field in CONTAINER_LISTS for each in spec.get(field) or ()):
        _fill_in_resources(container, limit_items(namespace, view))
        _drop_dangling_mounts(container, volumes)
        # An operator may fill in the image, as of a RayJob's sidecar. A PodTemplate must name one.
        container["image"] = container.get("image") or _NO_IMAGE
    return template


def _fill_in_resources(container: Obj, defaults: Sequence[Obj]) -> None:
    if requests := container_requests(container):
        ensure(container, "resources")["requests"] = requests
    for item in (each for each in defaults if each.get("type") == "Container"):
        for side, field in (("requests", "defaultRequest"), ("limits", "default")):
            for resource, quantity in (item.get(field) or {}).items():
                ensure(container, "resources", side).setdefault(resource, quantity)


def _drop_dangling_mounts(container: Obj, volumes: set[str]) -> None:
    """Drop the mounts of volumes that only pods get, as from a StatefulSet's claim templates.

    The API server refuses a PodTemplate that has them.
    """
    for field in ("volumeMounts", "volumeDevices"):
        if container.get(field):
            container[field] = [each for each in container[field] if each.get("name") in volumes]
