"""RBAC and webhooks for declared job kinds, as an addition to config/default.

`pykueue job-kinds` prints these. The Helm chart renders the same objects from its `jobKinds` value,
and a test checks that the two agree.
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
    """Return the verbs that the manager needs on a job kind, by subresource ("" for the job).

    Making a job the owner of a Workload takes the right to update the job's finalizers.
    """
    rights = {"": ["get", "list", "watch", "patch", "delete"], "finalizers": ["update"]}
    return rights | ({"status": ["patch"]} if writes_status else {})


# A CEL expression for a webhook's match conditions.
_IS_SUSPENDED_OR_GATED = (
    "object.?spec.?suspend.orValue(false) == true || "
    "object.?spec.?runPolicy.?suspend.orValue(false) == true || "
    f'object.?spec.?schedulingGates.orValue([]).exists(gate, gate.name == "{names.ADMISSION_GATE}")'
)


def job_kind_manifests(declarations: Sequence[JobKindDeclaration]) -> list[Obj]:
    """Return the manager's role and binding, the roles for people, and the webhooks."""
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
    planner_label = {f"rbac.{names.GROUP}/planner": "true"}
    binding = {
        "roleRef": {"apiGroup": RBAC, "kind": "ClusterRole", "name": MANAGER_ROLE},
        "subjects": [{"kind": "ServiceAccount", "name": ACCOUNT, "namespace": NAMESPACE}],
    }
    return [
        _object(RBAC, "ClusterRole", MANAGER_ROLE) | {"rules": managing},
        _object(RBAC, "ClusterRoleBinding", MANAGER_ROLE) | binding,
        _object(RBAC, "ClusterRole", "kueue-declared-kinds-editor-role", aggregation_labels)
        | {"rules": editing},
        _object(RBAC, "ClusterRole", "kueue-declared-kinds-reader-role", planner_label)
        | {"rules": [_rule(job, "", ["list"]) for job in jobs]},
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
    """Return a configuration with only the new webhooks, which server-side apply merges by name.

    Each kind gets a webhook that fails closed for queued objects. One more webhook fails open for
    all other objects of these kinds.
    """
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
        # The fail-open webhook sees only creations. It is called a second time if a later webhook
        # changes the job, so that a job which gets its queue label there is still suspended.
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
    """Return a CEL expression for whether `object` or `oldObject` is marked as queued."""
    marks = [
        ("labels", names.QUEUE_LABEL),
        ("labels", names.MANAGED),
        ("annotations", names.SUSPENDING_PARENT_ANNOTATION),
    ]
    return " || ".join(f'{variable}.metadata.?{field}["{key}"].hasValue()' for field, key in marks)
