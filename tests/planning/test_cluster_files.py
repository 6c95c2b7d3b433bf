"""Snapshots and dumps are read into a copy as they stand, or refused with a reason."""

import json
from pathlib import Path

import pytest

from pykueue.api.conversion import convert
from pykueue.api.kinds import WORKLOAD
from pykueue.api.objects import merged
from pykueue.planning.cluster_copy import ClusterCopy
from pykueue.planning.cluster_files import PlanningError
from pykueue.planning.core_schemas import LAST_APPLIED
from tests import builders as b
from tests.engine.harness import START, Cluster
from tests.planning.helpers import dump, plan, snapshot, state_of, summary

HERE = Path(__file__).parent
TAKEOVER = HERE.parent / "integrations" / "pods" / "takeover.json"
CONFIGURATION = {"apiVersion": "config.kueue.x-k8s.io/v1beta2", "kind": "Configuration"}


def states(workloads):
    return {
        w.meta.key: (w.admission, w.active, w.is_finished, w.must_release_quota) for w in workloads
    }


@pytest.mark.parametrize("form", ["dump", "v1beta1", "snapshot"])
def test_a_cluster_that_kueue_filled_is_copied_as_it_stands(form):
    objects = json.loads(TAKEOVER.read_bytes())["items"]
    expected = states(WORKLOAD.parse(obj) for obj in objects if obj["kind"] == "Workload")
    if form == "v1beta1":
        old = "kueue.x-k8s.io/v1beta1"
        objects = [convert(o, old) if "kueue" in o["apiVersion"] else o for o in objects]
    files = state_of(*objects)
    if form == "snapshot":
        files = state_of(files.to_snapshot(files.start_time(0)))
    copy = ClusterCopy(files, START)
    assert states(copy.engine.store.all(WORKLOAD)) == expected
    assert not copy.observer.warnings


def test_a_snapshot_of_the_first_format_is_read():
    before = json.loads((HERE / "snapshot-v1.json").read_bytes())
    assert summary(plan([before], b.cluster_queue(cpu=6))) == {"starts": ["job/b"]}


def test_a_snapshot_contains_no_environment_commands_or_secrets():
    secret = "hunter2"
    pod = b.template(annotations={"note": secret}, volumes=[{"name": "v", "secret": {"a": secret}}])
    pod["spec"]["containers"][0] |= {
        "command": [secret],
        "args": [secret],
        "env": [{"name": "A", "value": secret}],
        "livenessProbe": {"httpGet": {"port": 1, "httpHeaders": [{"name": "a", "value": secret}]}},
    }
    job = b.job(pod=pod)
    cluster = Cluster()
    cluster.create(merged(job, {"metadata": {"annotations": {LAST_APPLIED: json.dumps(job)}}}))
    others = [
        b.obj("v1", "Secret", "s", data={"name": secret}, stringData={"name": secret}),
        b.obj("ray.io/v1", "RayJob", "r", spec={"entrypoint": secret, "runtimeEnvYAML": secret}),
        b.obj(
            "v1", "Pod", "p", status={"containerStatuses": [{"state": secret}]}, spec=pod["spec"]
        ),
        CONFIGURATION | {"multiKueue": {"origin": secret}},
    ]
    assert json.dumps(dump(cluster)).count(secret) > 10
    assert secret not in json.dumps(state_of(*dump(cluster), *others).to_snapshot(START))


def test_a_snapshot_keeps_the_configuration_and_the_gates():
    text = json.dumps(CONFIGURATION | {"manageJobsWithoutQueueName": True})
    files = state_of(b.obj("v1", "ConfigMap", "c", data={"controller_manager_config.yaml": text}))
    files.feature_gates = "PartialAdmission=false"
    settings = state_of(files.to_snapshot(START)).settings()
    assert settings.manage_jobs_without_queue_name and not settings.enabled("PartialAdmission")


def test_an_old_dump_is_read_as_of_its_own_time():
    cluster = Cluster()
    cluster.queue()
    cluster.create(b.job())
    copy = ClusterCopy(state_of(*dump(cluster)), START + 10**7)
    assert [each.may_run_pods for each in copy.engine.store.all(WORKLOAD)] == [True]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"apiVersion": "pykueue/v2"}, "Upgrade pykueue"),
        ({"takenAt": None}, "takenAt: is required"),
        ({"takenAt": 1}, "takenAt: must be a time such as .* but is 1. Take another"),
        ({"takenAt": "01/02/2027 08:00"}, "takenAt: must be a time .* but is '01/02/2027 08:00'"),
        ({"takenAt": "2027-01-15 08:00:00"}, "takenAt: must have a time zone"),
        ({"featureGates": {}}, "featureGates: must be text"),
        ({"items": "none"}, "items: must be a list"),
    ],
)
def test_a_snapshot_that_cannot_be_read_says_why(change, message):
    with pytest.raises(PlanningError, match=message):
        state_of(snapshot(Cluster())[0] | change)


@pytest.mark.parametrize(
    "spelling",
    [
        "2027-01-15 08:00:00Z",
        "2027-01-15 09:00:00+01:00",
        "2027-01-15T03:00:00.000-0500",
        "2027-01-15t08:00:00z",
        "20270115T080000Z",
    ],
)
def test_times_are_read_in_other_spellings(spelling):
    text = (HERE / "snapshot-v1.json").read_text().replace("2027-01-15T08:00:00Z", spelling)
    files = state_of(json.loads(text))
    workloads = ClusterCopy(files, 0).engine.store.all(WORKLOAD)
    assert {files.taken_at, *(each.meta.created_at for each in workloads)} == {START}


def test_a_namespace_that_no_cluster_could_have_is_named():
    text = (HERE / "snapshot-v1.json").read_text().replace('space": "team"', 'space": "team "', 1)
    with pytest.raises(PlanningError, match=r"LocalQueue 'main' .*metadata.namespace: 'team '"):
        ClusterCopy(state_of(json.loads(text)), 0)
