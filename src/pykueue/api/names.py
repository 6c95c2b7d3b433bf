"""The labels, annotations, finalizers and gates that pykueue shares with Kueue."""

GROUP = "kueue.x-k8s.io"
VISIBILITY_GROUP = f"visibility.{GROUP}"
_PREFIX = GROUP + "/"

QUEUE_LABEL = _PREFIX + "queue-name"
PRIORITY_CLASS_LABEL = _PREFIX + "priority-class"
MAX_EXECUTION_TIME_LABEL = _PREFIX + "max-exec-time-seconds"
PREBUILT_WORKLOAD = _PREFIX + "prebuilt-workload-name"  # a label or an annotation
POD_GROUP_NAME = _PREFIX + "pod-group-name"  # likewise
JOB_UID_LABEL = _PREFIX + "job-uid"
MANAGED = _PREFIX + "managed"  # a label and a finalizer
POD_SET_LABEL = _PREFIX + "podset"
LOCAL_QUEUE_LABEL = _PREFIX + "local-queue-name"
CLUSTER_QUEUE_LABEL = _PREFIX + "cluster-queue-name"

WORKLOAD_ANNOTATION = _PREFIX + "workload"
ROLE_ANNOTATION = _PREFIX + "role-hash"
ADMISSION_GATED_BY_ANNOTATION = _PREFIX + "admission-gated-by"
SUSPENDING_PARENT_ANNOTATION = _PREFIX + "pod-suspending-parent"
ELASTIC_JOB_ANNOTATION = _PREFIX + "elastic-job"
GROUP_WORKLOAD_ANNOTATION = _PREFIX + "is-group-workload"
PAUSED_ANNOTATION = "pykueue/paused"  # ours alone
DEACTIVATED_ANNOTATION = "pykueue/deactivated"  # likewise
SUSPENDED_WITH_OWNER_ANNOTATION = "pykueue/suspended-with-owner"  # likewise
UNANSWERED_ANNOTATION = "pykueue/unanswered-since"  # likewise

IN_USE_FINALIZER = _PREFIX + "resource-in-use"
ADMISSION_GATE = _PREFIX + "admission"
TOPOLOGY_GATE = _PREFIX + "topology"

DEFAULT_LOCAL_QUEUE = "default"
DEFAULT_POD_SET = "main"
HOSTNAME_LABEL = "kubernetes.io/hostname"
NAMESPACE_NAME_LABEL = "kubernetes.io/metadata.name"

PROVISIONING_REQUEST_CONTROLLER = _PREFIX + "provisioning-request"
MULTIKUEUE_CONTROLLER = _PREFIX + "multikueue"
UNSERVED_CONTROLLERS = (PROVISIONING_REQUEST_CONTROLLER, MULTIKUEUE_CONTROLLER)
