"""`plan` refuses what the CRDs' CEL rules refuse, and loads the CEL library only to run one."""

import subprocess
import sys

import pytest

from pykueue.api.objects import merged
from pykueue.api.schema import custom_resource_definitions
from pykueue.planning.cel import UnsupportedRule, compile_rule, evaluate
from pykueue.planning.cluster_files import PlanningError
from tests import builders as b
from tests.api.schema.test_definitions import RULES, schemas
from tests.planning.helpers import plan, summary
from tests.planning.refusal_cases import CASES, with_pod_sets

ACCEPTED = {name: case for name, case in CASES.items() if case.field is None}
REFUSED = {name: case for name, case in CASES.items() if case.field is not None}
QUEUE = [b.flavor(), b.cluster_queue(), b.local_queue()]


def refusal(before, manifest):
    """Return the cause for which `plan` refuses a manifest, or None."""
    try:
        plan(before, manifest)
    except PlanningError as error:
        return str(error).partition(" would be refused: ")[2] or str(error)
    return None


@pytest.mark.parametrize("case", ACCEPTED.values(), ids=ACCEPTED)
def test_a_manifest_within_the_rules_is_accepted(case):
    assert refusal([case.before] if case.before else [], case.manifest) is None


@pytest.mark.parametrize("case", REFUSED.values(), ids=REFUSED)
def test_a_manifest_that_breaks_a_rule_is_refused_with_its_field_and_message(case):
    cause = refusal([case.before] if case.before else [], case.manifest)
    assert cause.startswith(f"{case.field}: ") and case.message in cause


def test_a_rule_that_reads_a_missing_field_names_that_field():
    assert refusal([], b.flavor(topologyName="t")).endswith("(nodeLabels is not set)")


def test_a_rule_on_the_whole_object_sees_the_stored_status():
    assert refusal([*QUEUE, b.workload()], b.workload(queue="other")) == (
        "queueName is immutable while workload quota reserved"
    )


def test_a_stored_fault_refuses_only_an_edit_of_its_own_field():
    bad, good = {"key": "a", "effect": "Nope"}, {"key": "b", "effect": "NoSchedule"}
    stored = merged(b.flavor(nodeTaints=[bad]), {"metadata": {"uid": "1"}})
    assert refusal([stored], b.flavor(nodeLabels={"a": "b"})) is None
    assert "taint effect" in refusal([stored], b.flavor(nodeTaints=[bad, good]))


def test_entries_of_a_keyed_list_are_paired_by_key_and_not_by_position():
    bad, good = {"name": "bad", "minCount": 3}, {"name": "good"}
    stored = merged(with_pod_sets(bad), {"metadata": {"uid": "1"}})
    assert refusal([stored], with_pod_sets(good, bad)) is None
    assert refusal([stored], with_pod_sets(good, bad | {"count": 1})).startswith("spec.podSets[1]")


def test_a_minimum_that_the_mutating_webhook_drops_is_not_checked():
    configuration = {
        "apiVersion": "config.kueue.x-k8s.io/v1beta2",
        "kind": "Configuration",
        "featureGates": {"PartialAdmission": False},
    }
    found = plan([configuration, *QUEUE], with_pod_sets({"minCount": 3}))
    assert summary(found) == {"starts": ["workload/w"]}


def test_the_cel_library_has_every_function_that_the_crds_use():
    rules = {
        rule["rule"]
        for crd in custom_resource_definitions()
        for version in crd["spec"]["versions"]
        for _, schema in schemas(version["schema"]["openAPIV3Schema"])
        for rule in schema.get(RULES, ())
    }
    assert len([compile_rule(rule) for rule in rules]) >= 40


def test_a_function_that_only_kubernetes_has_is_reported_by_name():
    with pytest.raises(UnsupportedRule, match="lacks isSorted, quantity,"):
        compile_rule("self.isSorted() && self.all(x, quantity(x) == quantity('1'))")


def test_a_queue_with_more_quotas_than_the_library_can_loop_over_is_refused_by_the_webhook():
    covered = [f"example.com/r{n}" for n in range(64)]
    quotas = [{"name": name, "nominalQuota": 1} for name in covered]
    flavors = [{"name": f"f{n}", "resources": quotas} for n in range(64)]
    groups = [{"coveredResources": covered, "flavors": flavors}] * 3
    queue = merged(b.cluster_queue(), {"spec": {"resourceGroups": groups}})
    assert refusal([], queue).startswith("spec.resourceGroups[")


def test_objects_that_share_a_value_share_its_evaluation():
    evaluate.cache_clear()
    plan([], b.cluster_queue("first"))
    evaluations = evaluate.cache_info().misses
    plan([], *(b.cluster_queue(f"q{n}") for n in range(20)))
    assert evaluate.cache_info().misses == evaluations > 0


def run_python(code):
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    return done.stdout.split()


def test_the_manager_does_not_import_the_cel_library():
    code = """
import importlib, pkgutil, sys, pykueue.cli, pykueue.manager
for package in pykueue.cli, pykueue.manager:
    for module in pkgutil.walk_packages(package.__path__, package.__name__ + "."):
        importlib.import_module(module.name)
print("pykueue.manager.app" in sys.modules, "cel_expr_python" in sys.modules)
"""
    assert run_python(code) == ["True", "False"]


def test_the_cel_library_is_loaded_for_the_first_rule():
    code = f"""
import sys
from pykueue.planning.cluster_copy import ClusterCopy
from pykueue.planning.cluster_files import ClusterFiles
for objects in {[b.local_queue(), b.job()]}, {[b.cluster_queue()]}:
    files = ClusterFiles()
    files.add(objects, "file")
    ClusterCopy(files, 0)
    print("cel_expr_python" in sys.modules)
"""
    assert run_python(code) == ["False", "True"]
