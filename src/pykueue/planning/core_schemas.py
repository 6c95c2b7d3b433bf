"""The fields that queueing reads of Kubernetes' own kinds, serving objects and Kueue's kinds.

Kueue's kinds take their schemas from the models. The others are listed here, so a field that the
engine starts to read must be added. tests/planning/test_schemas.py catches most that are not.
"""

import re
from functools import cache

from pykueue.api import names, provisioning
from pykueue.api.conversion import fields as conversion
from pykueue.api.models import model_for
from pykueue.api.objects import Obj
from pykueue.api.records.pod_problems import CONTAINER_STATUS_LISTS
from pykueue.api.volumes import STORAGE_CLASS_ANNOTATION
from pykueue.integrations.kinds import batch
from pykueue.integrations.pods import leaderworkerset, pod_meta
from pykueue.integrations.topology import requests as topology
from pykueue.planning import device_schemas
from pykueue.planning.pruning import (
    COUNT,
    FLAG,
    NUMBER,
    TEXT,
    TIME,
    Fields,
    ListOf,
    MapOf,
    Schema,
    at_path,
    pod_type,
    some_of,
    union,
)

LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"

# Anyone can write any text under these prefixes, so only the keys that the engine names are kept.
_PREFIXES = f"{names.GROUP}/", "pykueue/", "leaderworkerset.sigs.k8s.io/"
_ANNOTATION_KEYS = [
    "kubernetes.io/config.mirror",
    "ray.io/ft-enabled",
    STORAGE_CLASS_ANNOTATION,
    provisioning.CONSUMED_REQUEST_ANNOTATION,
    provisioning.PROVISIONING_CLASS_ANNOTATION,
    *(
        constant
        for module in (names, pod_meta, topology, batch, leaderworkerset, conversion)
        for constant in vars(module).values()
        if isinstance(constant, str) and constant.startswith(_PREFIXES)
        # The digest covers fields that are pruned, so a request that kept it would seem outdated.
        if constant != names.REQUEST_DIGEST_ANNOTATION
    ),
]
_ANY_KEY = "|".join([*map(re.escape, _ANNOTATION_KEYS), rf"{names.DEACTIVATED_ANNOTATION}-\d+"])
ANNOTATIONS = MapOf(TEXT, re.compile(_ANY_KEY))
LABELS = MapOf(TEXT)
METADATA = union(
    some_of(
        "ObjectMeta",
        """name generateName namespace uid generation labels finalizers ownerReferences
        creationTimestamp deletionTimestamp deletionGracePeriodSeconds""",
    ),
    Fields(annotations=MapOf(TEXT, re.compile(f"{_ANY_KEY}|{re.escape(LAST_APPLIED)}"))),
)
CONDITIONS = ListOf(Fields("type", "status", type=TEXT, status=TEXT, lastTransitionTime=TIME))

_AMOUNTS = MapOf("quantity")
_CONTAINERS = ListOf(some_of("Container", "name image resources restartPolicy ports"))
_POD_SPEC = union(
    some_of(
        "PodSpec",
        """affinity nodeName nodeSelector overhead priority priorityClassName resourceClaims
        hostNetwork resources restartPolicy runtimeClassName schedulingGates tolerations
        topologySpreadConstraints activeDeadlineSeconds terminationGracePeriodSeconds""",
    ),
    Fields(
        containers=_CONTAINERS,
        initContainers=_CONTAINERS,
        volumes=ListOf(
            Fields("name", name=TEXT, persistentVolumeClaim=Fields("claimName", claimName=TEXT)),
            having="persistentVolumeClaim",
        ),
    ),
)
POD_TEMPLATE = Fields(metadata=Fields(labels=LABELS, annotations=ANNOTATIONS), spec=_POD_SPEC)

_CAUSE = Fields(reason=TEXT, message=TEXT)
_CONTAINER_STATE = Fields(waiting=_CAUSE, terminated=Fields(reason=TEXT, exitCode="int32"))
_POD_STATUS = Fields(
    phase=TEXT,
    startTime=TIME,
    nominatedNodeName=TEXT,
    resourceClaimStatuses=ListOf(Fields("name", name=TEXT, resourceClaimName=TEXT)),
    conditions=union(CONDITIONS, ListOf(_CAUSE)),
    **dict.fromkeys(CONTAINER_STATUS_LISTS, ListOf(Fields(name=TEXT, state=_CONTAINER_STATE))),
)

_SELECTOR = pod_type("LabelSelector")
_FAILURE_RULE = Fields(action=TEXT, onPodConditions=ListOf(Fields(type=TEXT, status=TEXT)))
_JOB = Fields(
    "spec",
    spec=Fields(
        "template",
        template=POD_TEMPLATE,
        selector=_SELECTOR,
        manualSelector=FLAG,
        suspend=FLAG,
        parallelism=COUNT,
        completions=COUNT,
        completionMode=TEXT,
        activeDeadlineSeconds=NUMBER,
        managedBy=TEXT,
        backoffLimit=COUNT,
        backoffLimitPerIndex=COUNT,
        podFailurePolicy=Fields(rules=ListOf(_FAILURE_RULE)),
    ),
    status=Fields(
        **dict.fromkeys(("active", "ready", "terminating", "succeeded", "failed"), COUNT),
        conditions=CONDITIONS,
        startTime=TIME,
        completedIndexes=TEXT,
        failedIndexes=TEXT,
        uncountedTerminatedPods=Fields(succeeded=ListOf(TEXT)),
    ),
)
_CRON_JOB = Fields(
    spec=Fields(
        schedule=TEXT,
        suspend=FLAG,
        concurrencyPolicy=TEXT,
        jobTemplate=Fields(metadata=POD_TEMPLATE.known["metadata"], spec=_JOB.known["spec"]),
    ),
    status=Fields(active=ListOf(Fields(uid=TEXT))),
)
_SERVING_STATUS = Fields(readyReplicas=COUNT, observedGeneration=NUMBER, updateRevision=TEXT)
_DEPLOYMENT = Fields(
    "spec",
    spec=Fields("template", template=POD_TEMPLATE, selector=_SELECTOR, replicas=COUNT),
    status=_SERVING_STATUS,
)
_CLAIM_TEMPLATES = ListOf(Fields("metadata", metadata=Fields(name=TEXT)))
_STATEFUL_SET = union(
    _DEPLOYMENT,
    Fields(spec=Fields(ordinals=Fields(start=COUNT), volumeClaimTemplates=_CLAIM_TEMPLATES)),
)
_GROUP = Fields(
    "workerTemplate", workerTemplate=POD_TEMPLATE, leaderTemplate=POD_TEMPLATE, size=COUNT
)
_LEADER_WORKER_SET = Fields(
    "spec",
    spec=Fields("leaderWorkerTemplate", leaderWorkerTemplate=_GROUP, replicas=COUNT),
    status=_SERVING_STATUS,
)
_TAINT = Fields("key", "effect", key=TEXT, value=TEXT, effect=TEXT, timeAdded=TIME)
_ALLOWED = ListOf(Fields("key", key=TEXT, values=ListOf(TEXT)))
_BOUNDS = "min", "max", "default", "defaultRequest", "maxLimitRequestRatio"
# Its `parameters` and the autoscaler's details are free text, on which no decision here depends.
_PROVISIONING_REQUEST = Fields(
    spec=Fields(
        provisioningClassName=TEXT,
        podSets=ListOf(Fields(podTemplateRef=Fields(name=TEXT), count=COUNT)),
    ),
    status=Fields(conditions=union(CONDITIONS, ListOf(_CAUSE))),
)

BY_GROUP_AND_KIND: dict[tuple[str, str], Schema] = {
    **device_schemas.SCHEMAS,
    (provisioning.AUTOSCALER_GROUP, "ProvisioningRequest"): _PROVISIONING_REQUEST,
    ("", "PodTemplate"): at_path("template.spec.nodeSelector", LABELS),
    ("", "Pod"): Fields(spec=_POD_SPEC, status=_POD_STATUS),
    ("", "Node"): Fields(
        spec=Fields(taints=ListOf(_TAINT), unschedulable=FLAG),
        status=Fields(allocatable=_AMOUNTS, conditions=CONDITIONS),
    ),
    ("", "LimitRange"): at_path(
        "spec.limits", ListOf(Fields(type=TEXT, **dict.fromkeys(_BOUNDS, _AMOUNTS)))
    ),
    ("", "PersistentVolumeClaim"): Fields(
        spec=Fields(volumeName=TEXT, storageClassName=TEXT, accessModes=ListOf(TEXT)),
        status=Fields(phase=TEXT),
    ),
    ("storage.k8s.io", "StorageClass"): Fields(
        volumeBindingMode=TEXT, allowedTopologies=ListOf(Fields(matchLabelExpressions=_ALLOWED))
    ),
    ("", "PersistentVolume"): at_path("spec.nodeAffinity.required", pod_type("NodeSelector")),
    ("node.k8s.io", "RuntimeClass"): at_path("overhead.podFixed", _AMOUNTS),
    ("scheduling.k8s.io", "PriorityClass"): Fields(value="int32", globalDefault=FLAG),
    ("batch", "Job"): _JOB,
    ("batch", "CronJob"): _CRON_JOB,
    ("apps", "Deployment"): _DEPLOYMENT,
    ("apps", "StatefulSet"): _STATEFUL_SET,
    ("leaderworkerset.x-k8s.io", "LeaderWorkerSet"): _LEADER_WORKER_SET,
}

# Kueue's kinds keep the fields of their CRDs, with exceptions. These get a narrower schema.
_OVERRIDES: dict[str, Schema] = {"template": POD_TEMPLATE, "annotations": ANNOTATIONS}
# These are dropped. The pruner adds the same `metadata` to every kind.
_UNREAD = {"metadata", "description", "parameters", "clusterName", "nominatedClusterNames"}
# The CRDs require these, but the engine can do without them.
_DISPENSABLE = {"message", "reason", "lastTransitionTime", "underlyingCause"}
# The CRD leaves these optional, and the engine cannot do without them.
_WHOLE_WORKLOAD = Fields(
    "spec", spec=Fields("podSets"), status=Fields(admission=Fields("clusterQueue"))
)
# A check's `parameters` only name an object. Those of a ProvisioningRequestConfig are free text.
_CHECK_PARAMETERS = at_path("spec.parameters", Fields(apiGroup=TEXT, kind=TEXT, name=TEXT))
_ADDITIONS = {"Workload": _WHOLE_WORKLOAD, "AdmissionCheck": _CHECK_PARAMETERS}


@cache
def kueue_schema(kind: str, version: str) -> Schema:
    """Return the schema of one of Kueue's kinds in one version."""
    schema = model_for(kind, version).model_json_schema()
    declared = _from_model(schema, schema.get("$defs", {}))
    return union(declared, _ADDITIONS[kind]) if kind in _ADDITIONS else declared


def _from_model(schema: Obj, definitions: Obj) -> Schema:
    """Translate a model's JSON Schema into a schema for pruning."""
    if reference := schema.get("$ref"):
        return _from_model(definitions[reference.rpartition("/")[2]], definitions)
    if schema.get("x-kubernetes-int-or-string"):
        return "quantity"
    if "anyOf" in schema:  # a type, or null
        outer = {keyword: value for keyword, value in schema.items() if keyword != "anyOf"}
        return _from_model(outer | schema["anyOf"][0], definitions)
    if "properties" in schema:
        known = {
            name: _OVERRIDES.get(name) or _from_model(field, definitions)
            for name, field in schema["properties"].items()
            if name not in _UNREAD
        }
        required = (known.keys() & schema.get("required", ())) - _DISPENSABLE
        return Fields(*sorted(required), **known)
    match schema["type"]:
        case "array":
            return ListOf(
                _from_model(schema["items"], definitions), needs_entry="minItems" in schema
            )
        case "object":
            return MapOf(_from_model(schema["additionalProperties"], definitions))
        case "integer":
            size: str = schema.get("format", NUMBER)
            return COUNT if size == "int32" and "minimum" in schema else size
        case "boolean":
            return FLAG
    return TIME if schema.get("format") == "date-time" else TEXT
