"""How far each ProvisioningRequest check of a Workload has got.

`controllers/provisioning/` works this out from the store. Its reconciler makes the requests from
it, the lifecycle turns it into the state of the check, and `why` tells it to users.
"""

from collections.abc import Mapping
from typing import NamedTuple

from pykueue.api.objects import Obj
from pykueue.api.records.admission import AdmissionCheckState
from pykueue.api.records.provisioning import ProvisioningRequest, ProvisioningRequestConfig
from pykueue.api.records.workload import PodSet
from pykueue.api.selectors import Labels


class RequestedPods(NamedTuple):
    """One entry of a request's `podSets`: a pod set, and those that are merged into it."""

    pod_set: PodSet  # the first, which gives the PodTemplate its name and its content
    members: tuple[str, ...]  # the names of them all
    pods: int
    node_selector: Labels  # the pod set's own, with the labels of its flavors
    tolerations: tuple[Obj, ...]  # those of its flavors


class WantedRequest(NamedTuple):
    """The ProvisioningRequest that a check would make now."""

    class_name: str
    parameters: Mapping[str, str]
    pod_sets: tuple[RequestedPods, ...]  # With none, no request is needed.
    digest: str  # It stands for all of the above, and for the check and the reservation.


class Progress(NamedTuple):
    """One ProvisioningRequest check of a Workload that has quota."""

    check: AdmissionCheckState
    config: ProvisioningRequestConfig | None = None
    # The request that counts for this reservation, with what the autoscaler has said.
    request: ProvisioningRequest | None = None
    # Set only while the check is Pending, the Workload is not admitted, and it can be worked out.
    wanted: WantedRequest | None = None
    obstacle: str = ""  # why a Pending check has no request, if something is in the way
    is_hopeless: bool = False  # The obstacle is that no node could ever run the pods.
    is_answered: bool = True  # False while pykueue cannot see ProvisioningRequests
