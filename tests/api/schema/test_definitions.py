"""The generated CRDs are up to date, describe every field, and match Kueue's."""

import pytest

from pykueue.api.schema import custom_resource_definitions
from pykueue.api.schema.__main__ import generated_files
from tests.api.schema.kueue import ROOT, kueues_crds, needs_kueues_crds

OURS = {crd["spec"]["names"]["plural"]: crd for crd in custom_resource_definitions()}
RULES = "x-kubernetes-validations"


def test_the_generated_files_are_up_to_date():
    files = generated_files()
    stale = [path for path, text in files.items() if (ROOT / path).read_text("utf-8") != text]
    assert not stale, "run `make generate`"
    assert {path.relative_to(ROOT) for path in (ROOT / "crds").iterdir()} <= files.keys()


def schemas(schema, path=""):
    """Yield a schema and every schema within it, each with its path."""
    yield path, schema
    for name, field in schema.get("properties", {}).items():
        yield from schemas(field, f"{path}.{name}")
    for keyword in schema.keys() & {"items", "additionalProperties"}:
        yield from schemas(schema[keyword], f"{path}[]")


@pytest.mark.parametrize("plural", OURS)
def test_every_field_is_explained(plural):
    unexplained = [
        path
        for version in OURS[plural]["spec"]["versions"]
        for path, schema in schemas(version["schema"]["openAPIV3Schema"])
        if not (schema.get("description") or path.endswith("[]") or path == ".metadata")
    ]
    assert unexplained == []


def facts(crd):
    """Return all that a CRD states, by path, without descriptions and the spacing of CEL."""
    found = {"spec": {name: value for name, value in crd["spec"].items() if name != "versions"}}
    for version in crd["spec"]["versions"]:
        found[version["name"]] = {k: v for k, v in version.items() if k != "schema" and v != {}}
        for path, schema in schemas(version["schema"]["openAPIV3Schema"], version["name"] + ":"):
            nested = {"description", "properties", "items", "additionalProperties"}
            found[path] = {keyword: schema[keyword] for keyword in schema.keys() - nested}
            if RULES in schema:
                found[path][RULES] = [
                    rule | {"rule": "".join(rule["rule"].split())} for rule in schema[RULES]
                ]
    return found


def without_allowed_differences(plural, found):
    if plural == "workloads":
        # What these rules refuse is compared on an API server, by test_api_workload_rules.py.
        for version in ("v1beta1", "v1beta2"):
            for rule in found[f"{version}:"][RULES]:
                del rule["rule"]
        return {path: each for path, each in found.items() if "podSets[].template" not in path}
    if plural == "topologies":
        for version in ("v1beta1", "v1beta2"):
            assert "immutable" in found[f"{version}:.spec.levels"][RULES].pop(0)["message"]
    return found


@needs_kueues_crds
def test_the_definitions_are_kueues_but_for_the_allowed_differences():
    all_kueues = kueues_crds()
    assert all_kueues.keys() == OURS.keys()
    for plural, crd in OURS.items():
        kueues = all_kueues[plural]
        ours, theirs = (without_allowed_differences(plural, facts(each)) for each in (crd, kueues))
        differing = {
            path: (ours.get(path), theirs.get(path))
            for path in ours.keys() | theirs.keys()
            if ours.get(path) != theirs.get(path)
        }
        assert differing == {}, plural
