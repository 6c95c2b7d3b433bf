import pytest
from pydantic import ValidationError

from pykueue.api.models import model_for


def parsed(kind, version, spec):
    model = model_for(kind, version).model_validate({"spec": spec})
    return model.model_dump(by_alias=True, exclude_none=True)["spec"]


def test_defaults_are_filled_in_at_every_depth():
    spec = parsed("ClusterQueue", "v1beta2", {"fairSharing": {}})
    assert spec["preemption"]["borrowWithinCohort"] == {"policy": "Never"}
    assert (spec["stopPolicy"], spec["fairSharing"]) == ("None", {"weight": 1})


@pytest.mark.parametrize(
    ("kind", "spec", "versions"),
    [
        ("ClusterQueue", {"cohort": "a"}, ["v1beta1"]),
        ("ClusterQueue", {"cohortName": "a"}, ["v1beta2"]),
        ("ClusterQueue", {"flavorFungibility": {"whenCanBorrow": "Borrow"}}, ["v1beta1"]),
        ("ClusterQueue", {"fairSharing": {"weight": "1GB"}}, []),
        ("AdmissionCheck", {"controllerName": ""}, ["v1beta1"]),
        ("Workload", {}, ["v1beta2"]),
        ("Workload", {"podSets": [{"template": {}}], "priority": 2**31}, []),
    ],
)
def test_each_version_accepts_its_own_form(kind, spec, versions):
    for version in versions:
        parsed(kind, version, spec)
    for version in {"v1beta1", "v1beta2"} - set(versions):
        with pytest.raises(ValidationError):
            parsed(kind, version, spec)
