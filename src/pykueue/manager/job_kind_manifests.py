"""RBAC and webhooks for declared job kinds, as an addition to config/default.

The chart renders the same from its `jobKinds` value, and a test holds the two equal.
"""

from collections.abc import Sequence

from pykueue.api import names
from pykueue.api.job_kinds import JobApi, JobKindDeclaration
from pykueue.api.objects import Obj
from pykueue.api.settings import namespaces_except

NAMESPACE, ACCOUNT = "kueue-system", "kueue-controller-manager"
RBAC = "rbac.authorization.k8s.io"
MANAGER_ROLE = "kueue-declared-kinds-role"
EDIT = ["get", "list", "watch", "create", "update", "patch", "delete"]


def needed_rights(writes_status: bool) -> dict[str, list[str]]:
    """Verbs by subresource. Owning a Workload takes the right to the job's finalizers."""
    rights = {"": ["get", "list", "watch", "patch", "delete"], "finalizers": ["update"]}
    return rights | ({"status": ["patch"]} if writes_status else {})


_IS_SUSPENDED_OR_GATED = (
    "object.?spec.?suspend.orValue(false) == true || "
    "object.?spec.?runPolicy.?suspend.orValue(false) == true || "
    f'object.?spec.?schedulingGates.orValue([]).exists(gate, gate.name == "{names.ADMISSION_GATE}")'
)


def job_kind_manifests(declarations: Sequence[JobKindDeclaration]) -> list[Obj]:
    jobs = [declaration.job for declaration in declarations]
    managing = [
        _rule(declaration.job, subresource, verbs)
        for declaration in declarations
        for subresource, verbs in needed_rights(declaration.status.reset_suspended).items()
    ]
    editing = [
        rule for job in jobs for rule in (_rule(job, "", EDIT), _rule(job, "status", ["get"]))
    ]
    aggregation_labels = {f"rbac.{names.GROUP}/batch-{who}": "true" for who in ("admin", "user")}
    binding = {
        "roleRef": {"apiGroup": RBAC, "kind": "ClusterRole", "name": MANAGER_ROLE},
        "subjects": [{"kind": "ServiceAccount", "name": ACCOUNT, "namespace": NAMESPACE}],
    }
    return [
        _object(RBAC, "ClusterRole", MANAGER_ROLE) | {"rules": managing},
        _object(RBAC, "ClusterRoleBinding", MANAGER_ROLE) | binding,
        _object(RBAC, "ClusterRole", "kueue-declared-kinds-editor-role", aggregation_labels)
        | {"rules": editing},
        _webhooks(jobs, "mutate", "mutating"),
        _webhooks(jobs, "validate", "validating"),
    ]


def _object(group: str, kind: str, name: str, labels: Obj | None = None) -> Obj:
    metadata = {"name": name, "labels": {"app.kubernetes.io/name": "pykueue"} | (labels or {})}
    return {"apiVersion": f"{group}/v1", "kind": kind, "metadata": metadata}


def _rule(job: JobApi, subresource: str, verbs: list[str]) -> Obj:
    resource = f"{job.plural}/{subresource}".rstrip("/")
    return {"apiGroups": [job.group], "resources": [resource], "verbs": verbs}


def _webhooks(jobs: Sequence[JobApi], verb: str, phase: str) -> Obj:
    """Only the new webhooks. A server-side apply merges them into the configuration by name."""
    rules = [
        {"apiGroups": [job.group], "apiVersions": [job.version], "resources": [job.plural]}
        | {"operations": ["CREATE", "UPDATE"]}
        for job in jobs
    ]
    queued = f"{_is_queued('object')} || oldObject != null && ( {_is_queued('oldObject')})"
    hooks = [
        _hook(
            f"{verb[0]}{job.kind.lower()}.{job.group}.kb.io",
            f"/{verb}-{job.group.replace('.', '-')}-{job.version}-{job.kind.lower()}",
            [rule],
            {"name": "queued", "expression": queued},
        )
        for job, rule in zip(jobs, rules, strict=True)
    ]
    others = {"name": "not-queued", "expression": f"!({queued})"}
    failing_open = {"failurePolicy": "Ignore", "timeoutSeconds": 3}
    if verb == "mutate":
        # It is called again for a job that a later webhook has queued, and sees no updates.
        others["expression"] += f" || oldObject == null && !( {_IS_SUSPENDED_OR_GATED})"
        failing_open["reinvocationPolicy"] = "IfNeeded"
        rules = [rule | {"operations": ["CREATE"]} for rule in rules]
    open_hook = _hook(f"declared.unlabelled.{names.GROUP}", f"/{verb}", rules, others)
    hooks.append(open_hook | failing_open)
    kind, name = f"{phase.title()}WebhookConfiguration", f"kueue-{phase}-webhook-configuration"
    return _object("admissionregistration.k8s.io", kind, name) | {"webhooks": hooks}


def _hook(name: str, path: str, rules: list[Obj], condition: Obj) -> Obj:
    service = {"name": "kueue-webhook-service", "namespace": NAMESPACE, "path": path}
    not_ours = f'request.userInfo.username != "system:serviceaccount:{NAMESPACE}:{ACCOUNT}"'
    return {
        "name": name,
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "clientConfig": {"service": service},
        "failurePolicy": "Fail",
        "rules": rules,
        "namespaceSelector": namespaces_except("kube-system", NAMESPACE),
        "matchConditions": [{"name": "not-from-the-manager", "expression": not_ours}, condition],
    }


def _is_queued(variable: str) -> str:
    marks = [
        ("labels", names.QUEUE_LABEL),
        ("labels", names.MANAGED),
        ("annotations", names.SUSPENDING_PARENT_ANNOTATION),
    ]
    return " || ".join(f'{variable}.metadata.?{field}["{key}"].hasValue()' for field, key in marks)
