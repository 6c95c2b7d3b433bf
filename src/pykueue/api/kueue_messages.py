"""The parts of Kueue's messages that programs match on. They are interface, like a field name.

Most waits have the same reason, `Pending`, so clients tell one from another by its message. A part
may be followed by words of our own, but must stay whole. docs/api.md lists the parts that clients
can rely on.

A few facts are stored nowhere but in a message. The functions that read them back stand at the end
of this module, beside the formats. Code that has a record gets those facts from
`Workload.eviction`.
"""

import re

# Why a Workload waits.
NO_LOCAL_QUEUE = "LocalQueue {subject} doesn't exist"
INACTIVE_LOCAL_QUEUE = "LocalQueue {subject} is inactive"
NO_CLUSTER_QUEUE = "ClusterQueue {subject} doesn't exist"
INACTIVE_CLUSTER_QUEUE = "ClusterQueue {subject} is inactive"
OTHER_NAMESPACE = "workload namespace doesn't match ClusterQueue selector"
INVALID_RESOURCES = "resources validation failed:"
ABOVE_OWN_LIMIT = "requests must not exceed its limits"
OUT_OF_LIMIT_RANGE = "resources didn't satisfy LimitRange constraints:"
ABOVE_LIMIT_RANGE = "requests must not be above the limitRange max"
BELOW_LIMIT_RANGE = "requests must not be below the limitRange min"
NO_FLAVORS = "couldn't assign flavors to pod set {pod_set}:"
UNAVAILABLE_RESOURCE = "resource {resource} unavailable in ClusterQueue"
UNTOLERATED_TAINT = "untolerated taint {subject} in flavor {flavor}"
NODE_AFFINITY = "flavor {flavor} doesn't match node affinity"
INSUFFICIENT_QUOTA = (
    "insufficient quota for {resource} in flavor {flavor}, previously considered podsets requests "
    "({earlier}) + current podset request ({own}) > maximum capacity ({available})"
)
INSUFFICIENT_UNUSED_QUOTA = (
    "insufficient unused quota for {resource} in flavor {flavor}, {missing} more needed"
)
PENDING_PREEMPTION = "Pending the preemption of {subject} workload(s)"
FAILED_PREEMPTION = "Preempting {count} workload(s) failed, will retry."
NO_LONGER_FITS = "Workload no longer fits after processing another workload"
PODS_NOT_READY = "waiting for all admitted workloads to be in PodsReady condition"

# Why pods have no nodes. The unit is "pod" or "slice".
FITS_SOME = 'topology "{topology}" allows to fit only {room} out of {wanted} {unit}(s)'
FITS_NONE = 'topology "{topology}" doesn\'t allow to fit any of {wanted} {unit}(s)'
DOES_NOT_FIT = 'topology "{topology}" doesn\'t allow to fit'
SLICES_FIT = "{room}/{wanted} slice(s) fit on level {level}"
EXCLUDED_NODES = "Total nodes: {nodes}; excluded: {causes}"
NO_DOMAINS = "no topology domains at level: {level}"
NON_TAS_FLAVOR = 'Flavor "{flavor}" does not support TopologyAwareScheduling'
TAS_ONLY_FLAVOR = 'Flavor "{flavor}" supports only TopologyAwareScheduling'
NO_SUCH_LEVEL = 'Flavor "{flavor}" does not contain the requested level'
NO_REPLACEMENT = "Workload was evicted as there was no replacement for unhealthy node(s): {names}"
FAILED_NODES = (
    "Workload eviction triggered due to multiple TAS assigned node failures, including: {names}"
)

# Why devices cannot be charged.
DRA_DISABLED = "KueueDRAIntegration feature gate is not enabled"
CLASS_NOT_MAPPED = "is not mapped"
TOO_FEW_DEVICES = "insufficient matching devices for CEL selector"
ALL_DEVICES = "AllocationMode 'All' is not supported"
ADMIN_ACCESS = "AdminAccess is not supported"
FIRST_AVAILABLE = "FirstAvailable device selection is not supported"

# A ProvisioningRequest check: its state in a Workload, and its own Active condition.
REQUEST_NOT_NEEDED = "the provisioning request is not needed"
RETRY_AFTER_FAILURE = "Retrying after failure: {message}"
RETRY_AFTER_EXPIRY = "Retrying after booking expired: {message}"
CHECK_INACTIVE = "the check is not active"
CHECK_ACTIVE = "The admission check is active"
NO_PARAMETERS = "missing parameters reference"
BAD_PARAMETERS = "bad parameters reference"
NO_CONFIG = 'provisioningrequestconfigs.kueue.x-k8s.io "{name}" not found'

# Who preempted whom.
_PREEMPTED_START = "Preempted to accommodate a workload (UID: "
PREEMPTED = _PREEMPTED_START + (
    "{uid}, JobUID: {job_uid}) due to {cause}; "
    "preemptor path: {preemptor_path}; preemptee path: {preemptee_path}"
)
PREEMPTION_CAUSES = {
    "InClusterQueue": "prioritization in the ClusterQueue",
    "InCohortReclamation": "reclamation within the cohort",
    "InCohortReclaimWhileBorrowing": "reclamation within the cohort while borrowing",
    "InCohortFairSharing": "Fair Sharing within the cohort",
}
PREEMPTED_WORKLOAD = "Preempted workload {namespace}/{name} (UID: {uid}) in ClusterQueue {queue}"
EFFECTIVE_PRIORITY = "{role} effective priority: {priority} (base: {priority}, boost: 0)"

# Why a Workload was deactivated. The detail is the message of its DeactivationTarget condition.
DEACTIVATED_MESSAGE = "The workload is deactivated"
DEACTIVATED_DUE_TO_MESSAGE = DEACTIVATED_MESSAGE + " due to {detail}"

# Why a slice of an elastic job is finished, and why a job cannot be elastic.
SLICE_REPLACED = (
    "Replaced to accommodate a workload (UID: {uid}, JobUID: {job_uid}) "
    "due to workload slice aggregation"
)
KIND_NOT_ELASTIC = "elastic job is not supported for"
PARTIAL_AND_ELASTIC = "partial admission and elastic job cannot be used together"
TOPOLOGY_AND_ELASTIC = "{mode} topology is not supported with elastic jobs"

# How a group of pods ended.
PODS_SUCCEEDED = "Pods succeeded: {done}/{size}."

# The Active condition of a queue.
CAN_ADMIT = "Can admit new workloads"
CANNOT_ADMIT = "Can't admit new workloads"
TERMINATING = "clusterQueue is terminating"
STOPPED = "is stopped"
MISSING_FLAVORS = "references missing ResourceFlavor(s): {names}"
MISSING_CHECKS = "references missing AdmissionCheck(s): {names}"
INACTIVE_CHECKS = "references inactive AdmissionCheck(s): {names}"
MISSING_TOPOLOGY = 'there is no Topology "{topology}" for TAS flavor "{flavor}"'
CAN_SUBMIT = "Can submit new workloads to localQueue"
CANNOT_SUBMIT = "Can't submit new workloads to clusterQueue"
LOCAL_QUEUE_STOPPED = "LocalQueue is stopped"

_MOVING_FIGURES = re.compile(r"\S+(?= more needed)|(?<=\[when checked: )[^]]*")
_PREEMPTOR_UID = re.compile(re.escape(_PREEMPTED_START) + r"([\w-]{1,64})[,)]")
_PREEMPTOR_JOB_UID = re.compile(r", JobUID: ([\w-]{1,64})\)")
_PREEMPTOR_QUEUE = re.compile(r"preemptor path: (?:/[\w.-]+)*/([\w.-]{1,253});")
_PODS_SUCCEEDED = re.compile(r"Pods succeeded: (\d+)/(\d+)\.")


def preemptor_uid(message: str) -> str | None:
    """Read the preemptor's UID from a `PREEMPTED` message. No field of a Workload stores it."""
    match = _PREEMPTOR_UID.search(message)
    return match[1] if match else None


def preemptor_job_uid(message: str) -> str | None:
    """Read the UID of the preemptor's job from a `PREEMPTED` message. No field stores it."""
    match = _PREEMPTOR_JOB_UID.search(message)
    return match[1] if match else None


def preemptor_queue(message: str) -> str | None:
    """Read the preemptor's ClusterQueue from a `PREEMPTED` message. No field stores it."""
    match = _PREEMPTOR_QUEUE.search(message)
    return match[1] if match else None


def preemption_reason(message: str) -> str | None:
    """Read from a `PREEMPTED` message the reason that its condition had while it was true."""
    causes = PREEMPTION_CAUSES.items()
    return next((reason for reason, cause in causes if f" due to {cause};" in message), None)


def preempted_stub(
    uid: str, reason: str | None = None, queue: str | None = None, job_uid: str | None = None
) -> str:
    """Return as much of a `PREEMPTED` message as the functions above read these facts from."""
    cause = f" due to {PREEMPTION_CAUSES[reason]};" if reason else ""
    uids = f"{uid}, JobUID: {job_uid}" if job_uid else uid
    return f"{_PREEMPTED_START}{uids}){cause}" + (f" preemptor path: /{queue};" if queue else "")


def some_pods_failed(message: str) -> bool:
    """Return whether this is a `PODS_SUCCEEDED` message, and counts fewer than all the pods."""
    match = _PODS_SUCCEEDED.fullmatch(message)
    return match is not None and match[1] != match[2]


def deactivation_detail(message: str) -> str | None:
    """Read the detail from a `DEACTIVATED_DUE_TO_MESSAGE`. No field of a Workload stores it."""
    start = DEACTIVATED_DUE_TO_MESSAGE.format(detail="")
    return message.removeprefix(start) if message.startswith(start) else None


def differ_only_in_figures(message: str, other: str) -> bool:
    """Return whether two wait messages are the same but for the figures that move with usage.

    A change of message costs a write for each Workload that shows it. So those figures stay as they
    were first written, and the message says that they are from "when checked".
    """
    return message == other or _MOVING_FIGURES.sub("", message) == _MOVING_FIGURES.sub("", other)
