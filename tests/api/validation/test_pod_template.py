import pytest

from pykueue.api.validation.pod_template import same_template, structs, type_faults
from tests.api.schema.kueue import kueues_crds, needs_kueues_crds


def pod(**spec):
    return {"spec": {"containers": [{"name": "c"}]} | spec}


def container(**fields):
    return pod(containers=[{"name": "c"} | fields])


C = ".spec.containers[0]"
CASES = {
    "empty": ({}, None),
    "unknown fields and nulls": (pod(future=1, priority=None), None),
    "ports by name and number": (
        container(livenessProbe={"httpGet": {"port": "a"}, "tcpSocket": {"port": 80}}),
        None,
    ),
    "numbers as quantities": (container(resources={"limits": {"cpu": 0.5, "gpu": 1}}), None),
    "a large user": (pod(securityContext={"runAsUser": 2**40}), None),
    "a time": ({"metadata": {"creationTimestamp": "2030-01-02T03:04:05.5+01:00"}}, None),
    "no object": ([], ""),
    "no containers": ({"spec": {}}, ".spec.containers"),
    "a null container": (pod(containers=[None]), C),
    "a command as text": (container(command="ls"), f"{C}.command"),
    "a number in env": (container(env=[{"name": "A", "value": 1}]), f"{C}.env[0].value"),
    "a port as text": (container(ports=[{"containerPort": "80"}]), f"{C}.ports[0].containerPort"),
    "an overflow": (pod(priority=2**31), ".spec.priority"),
    "true as a number": (pod(priority=True), ".spec.priority"),
    "true as a selector": (pod(nodeSelector={"spot": True}), ".spec.nodeSelector[spot]"),
    "a list as a map": (pod(nodeSelector=["a"]), ".spec.nodeSelector"),
    "a bad size": (
        pod(volumes=[{"name": "v", "emptyDir": {"sizeLimit": "1GB"}}]),
        ".spec.volumes[0].emptyDir.sizeLimit",
    ),
    "no such day": (
        {"metadata": {"creationTimestamp": "2030-02-30T03:04:05Z"}},
        ".metadata.creationTimestamp",
    ),
}


@pytest.mark.parametrize(("template", "field"), CASES.values(), ids=CASES)
def test_types(template, field):
    assert [fault.field for fault in type_faults("", template)] == [field] * (field is not None)


PORT = {"containerPort": 1}


@pytest.mark.parametrize(
    ("one", "other", "same"),
    [
        (container(ports=[PORT]), container(ports=[PORT | {"protocol": "TCP"}]), True),
        (pod(), pod(future=1, volumes=[], hostNetwork=False), True),
        (pod(), pod(nodeSelector={"a": ""}), False),
        (container(), container(resources={"requests": {"cpu": 0}}), False),
        (container(args=["1"]), container(args=["1000m"]), False),
    ],
)
def test_sameness(one, other, same):
    assert same_template(one, other) == same


def differences(schema, type_, path):
    if type_[:2] in ("[]", "{}"):
        inner = schema["items" if type_[:2] == "[]" else "additionalProperties"]
        yield from differences(inner, type_[2:], path)
    elif struct := structs().get(type_):
        if set(struct.required) != set(schema.get("required", ())):
            yield f"{path} requires {struct.required}"
        for name, field in schema.get("properties", {}).items():
            yield from differences(field, struct.fields[name], f"{path}.{name}")
    else:
        either = "quantity" if "pattern" in schema else "int-or-string"
        if type_ != (schema.get("format") or schema.get("type") or either):
            yield f"{path} is {type_}"


@needs_kueues_crds
def test_the_table_agrees_with_every_field_of_kueues_template():
    crd = kueues_crds()["workloads"]
    spec = crd["spec"]["versions"][1]["schema"]["openAPIV3Schema"]["properties"]["spec"]
    template = spec["properties"]["podSets"]["items"]["properties"]["template"]
    assert list(differences(template, "PodTemplateSpec", "")) == []
