"""config/default gives the manager what the code needs."""

from dataclasses import replace
from pathlib import Path

import pytest
import yaml

from pykueue.api.configuration import load_configuration
from pykueue.api.kinds import RESOURCE_CLAIM, RESOURCE_CLAIM_TEMPLATE
from pykueue.api.provisioning import PROVISIONING_REQUEST
from pykueue.engine.engine import Engine
from pykueue.integrations.kinds.catalog import built_in_kinds
from pykueue.integrations.registry import built_in_frameworks
from pykueue.manager.installation import CONVERTED
from pykueue.manager.job_kind_manifests import needed_rights

READ = {"get", "list", "watch"}
ROOT = Path(__file__).parents[2]
CONFIG = load_configuration(ROOT / "config/default/controller_manager_config.yaml")
SPARK = "sparkoperator.k8s.io/sparkapplication"
# An admin can turn Spark on in the ConfigMap alone, so the roles and webhooks cover it.
ENGINE = Engine(replace(CONFIG.settings(), frameworks=(*CONFIG.integrations.frameworks, SPARK)))
# An admin can map DeviceClasses in the ConfigMap alone, so the roles cover what that adds.
_WITH_DEVICES = load_configuration(ROOT / "config/samples/devices-config.yaml")
WATCHED = {*ENGINE.kinds, *Engine(_WITH_DEVICES.settings()).kinds}


def documents(name):
    return list(yaml.load_all((ROOT / name).read_text(), yaml.CSafeLoader))


def covered(rules, field):
    return {
        (group, resource, each)
        for rule in rules
        for group in rule["apiGroups"]
        for resource in rule["resources"]
        for each in rule[field]
    }


(ROLE,) = (doc for doc in documents("config/default/rbac.yaml") if doc["kind"] == "ClusterRole")
RIGHTS = covered(ROLE["rules"], "verbs")


def test_every_built_in_kind_but_spark_is_on_and_nothing_warns():
    assert set(CONFIG.integrations.frameworks) == built_in_frameworks() - {SPARK}
    assert CONFIG.warnings() == []


def role_of(person):
    label = f"rbac.kueue.x-k8s.io/batch-{person}"
    parts = (r for r in documents("config/default/roles.yaml") if label in r["metadata"]["labels"])
    return covered([rule for part in parts for rule in part["rules"]], "verbs")


def test_an_admin_edits_every_kind_of_ours_and_every_queued_kind_but_no_status():
    crds = [doc for path in (ROOT / "crds").glob("*s.yaml") for doc in documents(path)]
    kinds = [(crd["spec"]["group"], crd["spec"]["names"]["plural"]) for crd in crds]
    kinds += [(kind.group, kind.plural) for kind in ENGINE.reviewed_kinds]
    verbs = "get", "list", "watch", "create", "update", "patch", "delete"
    assert len(crds) == 11
    assert {(*kind, verb) for kind in kinds for verb in verbs} <= role_of("admin")
    assert {verb for _, name, verb in role_of("admin") if name.endswith("/status")} == {"get"}


def test_a_user_changes_nothing_but_jobs_and_has_no_right_that_an_admin_lacks():
    changed = {(group, name) for group, name, verb in role_of("user") if verb == "patch"}
    jobs = {(kind.api.group, kind.api.plural) for kind in built_in_kinds()}
    assert changed == jobs | {("leaderworkerset.x-k8s.io", "leaderworkersets")}
    assert role_of("user") <= role_of("admin")


def test_a_planner_may_list_the_watched_kinds_and_the_managers_settings_and_no_more():
    roles = documents("config/default/roles.yaml")
    [role] = (r for r in roles if "rbac.kueue.x-k8s.io/planner" in r["metadata"]["labels"])
    unnamed = [rule for rule in role["rules"] if "resourceNames" not in rule]
    named = [rule for rule in role["rules"] if "resourceNames" in rule]
    assert covered(unnamed, "verbs") == {(k.group, k.plural, "list") for k in WATCHED}
    assert covered(named, "verbs") == {("", "configmaps", "list"), ("apps", "deployments", "list")}
    assert covered(role["rules"], "verbs") <= role_of("admin")


def test_every_watched_kind_may_be_read():
    assert {(k.group, k.plural, v) for k in WATCHED for v in READ} <= RIGHTS


def test_no_other_kind_may_be_watched_and_devices_are_only_read():
    watchable = {(group, name) for group, name, verb in RIGHTS if verb == "watch"}
    assert watchable == {(kind.group, kind.plural) for kind in WATCHED}
    assert {verb for group, _, verb in RIGHTS if group == "resource.k8s.io"} == READ


def test_a_user_reads_the_requests_and_claims_that_hold_a_job_up_and_cannot_order_nodes():
    for kind in (PROVISIONING_REQUEST, RESOURCE_CLAIM, RESOURCE_CLAIM_TEMPLATE):
        assert {verb for _, name, verb in role_of("user") if name == kind.plural} == READ


@pytest.mark.parametrize("kind", built_in_kinds(), ids=lambda kind: kind.framework)
def test_a_job_kind_has_its_rights(kind):
    for subresource, verbs in needed_rights(kind.writes_status).items():
        resource = f"{kind.api.plural}/{subresource}".rstrip("/")
        assert {(kind.api.group, resource, verb) for verb in verbs} <= RIGHTS


def test_no_right_is_a_wildcard_or_reaches_secrets_or_rbac():
    for group, resource, verb in RIGHTS:
        assert "*" not in group + resource + verb
        assert resource != "secrets"
        assert not group.startswith("rbac.")


def test_every_reviewed_kind_has_webhooks_that_fail_closed():
    for configuration in documents("config/default/webhooks.yaml"):
        hooks = [hook for hook in configuration["webhooks"] if hook["failurePolicy"] == "Fail"]
        reviewed = covered([rule for hook in hooks for rule in hook["rules"]], "apiVersions")
        assert {(k.group, k.plural, k.version) for k in ENGINE.reviewed_kinds} <= reviewed


def test_the_authority_goes_into_every_crd_that_converts():
    converting = {f.stem for f in (ROOT / "crds").iterdir() if "path: /convert" in f.read_text()}
    assert converting == set(CONVERTED)
