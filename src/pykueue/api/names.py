"""The names of labels, annotations, finalizers and scheduling gates.

Those under kueue.x-k8s.io are shared with Kueue, and those under pykueue/ are pykueue's own. A
snapshot keeps an annotation of either prefix if its key is a constant of this module.
"""

GROUP = "kueue.x-k8s.io"
VISIBILITY_GROUP = f"visibility.{GROUP}"
_PREFIX = GROUP + "/"

QUEUE_LABEL = _PREFIX + "queue-name"
PRIORITY_CLASS_LABEL = _PREFIX + "priority-class"
MAX_EXECUTION_TIME_LABEL = _PREFIX + "max-exec-time-seconds"
PREBUILT_WORKLOAD = _PREFIX + "prebuilt-workload-name"  # a label or an annotation
POD_GROUP_NAME = _PREFIX + "pod-group-name"  # a label or an annotation
JOB_UID_LABEL = _PREFIX + "job-uid"
MANAGED = _PREFIX + "managed"  # a label and a finalizer
POD_SET_LABEL = _PREFIX + "podset"
LOCAL_QUEUE_LABEL = _PREFIX + "local-queue-name"
CLUSTER_QUEUE_LABEL = _PREFIX + "cluster-queue-name"
# On the pods of a job that gives them no label of its own to select them by.
POD_JOB_UID_LABEL = "pykueue/job-uid"

WORKLOAD_ANNOTATION = _PREFIX + "workload"
ROLE_ANNOTATION = _PREFIX + "role-hash"
ADMISSION_GATED_BY_ANNOTATION = _PREFIX + "admission-gated-by"
SUSPENDING_PARENT_ANNOTATION = _PREFIX + "pod-suspending-parent"
ELASTIC_JOB_ANNOTATION = _PREFIX + "elastic-job"
# The name of an elastic job's first Workload slice. It is on every slice, and on the pods.
FIRST_SLICE_ANNOTATION = _PREFIX + "workload-slice-name"
REPLACES_ANNOTATION = _PREFIX + "workload-slice-replacement-for"  # NAMESPACE/NAME
GROUP_WORKLOAD_ANNOTATION = _PREFIX + "is-group-workload"

PAUSED_ANNOTATION = "pykueue/paused"  # a user wants the object stopped and without quota
# Records a Workload's deactivation on its owner, so that it survives a backup and a restore.
DEACTIVATED_ANNOTATION = "pykueue/deactivated"
# The ID of a stop for a limit, which the owner may undo. It is on the Workload and on the job.
RESUMABLE_ANNOTATION = "pykueue/resumable"
RESUME_ANNOTATION = "pykueue/resume"  # the IDs of the stops that a job's owner undoes
ON_LIMIT_ANNOTATION = "pykueue/on-limit"  # whether a Job that is stopped for a limit is failed
# The raised time limit of an admitted Workload, whose spec cannot change.
EXTENDED_LIMIT_ANNOTATION = "pykueue/extended-max-exec-time-seconds"
# How much of that the manager has granted. It grants none that would delay a reservation.
GRANTED_LIMIT_ANNOTATION = "pykueue/granted-max-exec-time-seconds"
SERVING_ANNOTATION = "pykueue/serving"  # on a Workload that runs until someone stops it
# The time limit that a Workload has from its ClusterQueue's default, and not from its owner.
DEFAULTED_LIMIT_ANNOTATION = "pykueue/defaulted-max-exec-time-seconds"
# On a job that had ended and was edited to run again: the UID of the Workload of its last run.
RERUN_ANNOTATION = "pykueue/rerun-after"
# On a replacement slice: when its chain's first slice was created, in seconds since 1970.
FIRST_CREATED_ANNOTATION = "pykueue/first-slice-created"
# On a slice that has just shrunk, until its status has them: its reclaimable pods, as NAME=N,...
RECLAIMABLE_ANNOTATION = "pykueue/reclaimable-pods"
# On a started SparkApplication: the `spec.nodeSelector` that was moved into its roles, as JSON.
MOVED_SELECTOR_ANNOTATION = "pykueue/moved-node-selector"
# Marks a child job that the manager suspended, so that the manager resumes only those.
SUSPENDED_WITH_OWNER_ANNOTATION = "pykueue/suspended-with-owner"
# Since when a job's controller has left a suspension unacknowledged.
UNANSWERED_ANNOTATION = "pykueue/unanswered-since"
# On a ProvisioningRequest and its PodTemplates: what they were made for, and from.
ADMISSION_CHECK_ANNOTATION = "pykueue/admission-check"
RESERVATION_ANNOTATION = "pykueue/quota-reservation"
REQUEST_DIGEST_ANNOTATION = "pykueue/request-digest"

# Settings of a ClusterQueue.
RESERVE_AFTER_ANNOTATION = "pykueue/reserve-after"
ORDER_ANNOTATION = "pykueue/order"
DEFAULT_TIME_LIMIT_ANNOTATION = "pykueue/default-time-limit"
MIN_RUN_TIME_ANNOTATION = "pykueue/min-run-time"
PREEMPTIBLE_ANNOTATION = "pykueue/preemptible"  # on a WorkloadPriorityClass

IN_USE_FINALIZER = _PREFIX + "resource-in-use"
ADMISSION_GATE = _PREFIX + "admission"
ELASTIC_GATE = _PREFIX + "elastic-job"
TOPOLOGY_GATE = _PREFIX + "topology"

DEFAULT_LOCAL_QUEUE = "default"
DEFAULT_POD_SET = "main"
HOSTNAME_LABEL = "kubernetes.io/hostname"
NAMESPACE_NAME_LABEL = "kubernetes.io/metadata.name"

PROVISIONING_REQUEST_CONTROLLER = _PREFIX + "provisioning-request"
MULTIKUEUE_CONTROLLER = _PREFIX + "multikueue"
