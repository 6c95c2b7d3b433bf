"""Kinds that an admin adds, by a declaration or in Python."""

from importlib import metadata
from pathlib import Path

import orjson
import pytest
import yaml

from pykueue import adapters
from pykueue.api.configuration import ConfigurationError
from pykueue.api.job_kinds import load_declarations, parse_declarations
from pykueue.api.objects import merged
from pykueue.integrations.kinds import catalog
from pykueue.planning.cluster_files import documents_in
from pykueue.planning.object_pruner import ObjectPruner
from tests.builders import cluster_queue, flavor, local_queue, namespace, queued, template
from tests.engine.harness import START, Cluster
from tests.planning.helpers import plan, state_of, summary

ROOT = Path(__file__).parents[3]
SAMPLE = ROOT / "config/samples/job-kind.yaml"


def sweep():
    trials = [{"name": "Wide", "replicas": 2, "podsEach": 3, "template": template()}]
    return queued("example.com/v1", "Sweep", "s", "main", driver=template(), trials=trials)


def test_the_example_in_the_docs_queues_stops_and_finishes_its_kind():
    text = SAMPLE.read_text()
    assert text in (ROOT / "docs/job-kinds.md").read_text() and len(text.splitlines()) < 25
    cluster = Cluster(job_kinds=load_declarations(SAMPLE))
    queue = cluster.queue(cpu=7)
    job = cluster.patch(cluster.create(sweep()), {"status": {"runningPods": 7}})
    workload = cluster.workload_of(job)
    assert [(s["name"], s["count"]) for s in workload["spec"]["podSets"]] == [
        ("driver", 1),
        ("wide", 6),
    ]
    assert job["spec"]["paused"] is False
    cluster.patch(queue, {"spec": {"stopPolicy": "HoldAndDrain"}})
    assert cluster.get(job)["spec"]["paused"] and cluster.record(workload).has_quota_reservation
    cluster.patch(job, {"status": {"runningPods": 0}})
    assert not cluster.record(workload).has_quota_reservation
    cluster.patch(job, {"status": {"phase": "Cancelled"}})
    assert cluster.condition(workload, "Finished") == ("True", "Failed")


WRONG = {
    "a typo": ({"suspended": "spec.x"}, "suspended: unknown field. Did you mean suspend"),
    "a flag outside the spec": ({"suspend": "status.x"}, "suspend: must look like"),
    "a JSONPath": ({"podSets": [{"name": "a", "template": "{.spec}"}]}, r"podSets\[0\].template"),
    "a list without names": (
        {"podSets": [{"forEach": "spec.x", "template": "t"}]},
        r"podSets\[0\].nameFrom",
    ),
    "no sign of stopping": ({"status": {"active": None}}, "status.active: is required"),
    "a test of two sorts": ({"status": {"ready": {"field": "status.x"}}}, "status.ready"),
    "no plural": ({"job": {"plural": None}}, "job.plural: is required"),
    "a later format": ({"apiVersion": "pykueue/v2"}, "apiVersion"),
    "a built-in kind": ({"job": {"group": "batch", "kind": "Job"}}, "batch/job is built in"),
}


@pytest.mark.parametrize(("change", "message"), WRONG.values(), ids=WRONG)
def test_a_wrong_declaration_is_refused_by_its_field(change, message):
    document = merged(yaml.safe_load(SAMPLE.read_text()), change)
    with pytest.raises(ConfigurationError, match=message):
        parse_declarations([document], "kinds.yaml", ["batch/job"])


def test_a_file_as_windows_saves_it_gives_the_same_declaration(tmp_path):
    saved = tmp_path / "kinds.yaml"
    text = f"---\n# ours\n{SAMPLE.read_text()}---\n".replace("\n", "\r\n")
    saved.write_bytes(text.encode("utf-8-sig"))
    assert load_declarations(saved) == load_declarations(SAMPLE)


class SweepAdapter(adapters.JobKind):
    framework = "example.com/sweep"
    api = adapters.custom_resource("example.com", "v1", "Sweep", "sweeps")

    def is_suspended(self, job):
        return job["spec"].get("mode") == "Idle"

    def set_suspended(self, job, suspended):
        job["spec"]["mode"] = "Idle" if suspended else "Run"

    def roles(self, job):
        return [adapters.Role("driver", 2, job["spec"]["driver"], "spec.driver")]

    def ending(self, job):
        return None

    def has_stopped(self, job):
        return True

    def is_ready(self, job):
        return True


@pytest.fixture
def install(monkeypatch):
    def install(value):
        entry = metadata.EntryPoint("sweep", value, catalog.ENTRY_POINT_GROUP)
        monkeypatch.setattr(
            metadata, "entry_points", lambda group: [entry] * (group == entry.group)
        )
        catalog.installed_kinds.cache_clear()

    yield install
    catalog.installed_kinds.cache_clear()


def test_an_adapter_is_found_by_its_entry_point(install):
    install(f"{__name__}:SweepAdapter")
    cluster = Cluster()
    job = cluster.create(sweep())
    assert job["spec"]["mode"] == "Idle"
    cluster.queue()
    assert cluster.get(job)["spec"]["mode"] == "Run"


@pytest.mark.parametrize("value", ["no_such_module:Kind", "builtins:dict"])
def test_a_broken_adapter_is_named(install, value):
    install(value)
    with pytest.raises(ConfigurationError, match=f"adapter sweep \\({value}\\)"):
        Cluster()


def test_an_installed_adapter_gets_the_whole_of_a_job_that_is_in_no_queue(install):
    install(f"{__name__}:SweepAdapter")
    cluster, job = Cluster(), sweep()
    del job["metadata"]["labels"]
    job = cluster.create(job)
    (record,) = cluster.engine.store.all(cluster.kind_of(job))
    assert record.body == job


@pytest.mark.parametrize(
    ("group", "kind"),
    [
        ("ray.io", "RayService"),
        ("sparkoperator.k8s.io", "SparkApplication"),
        ("trainer.kubeflow.org", "TrainJob"),
    ],
)
def test_a_declaration_takes_the_place_of_a_replaceable_kind_in_a_snapshot_too(group, kind):
    job = {"group": group, "kind": kind, "plural": kind.lower() + "s"}
    declaration = merged(yaml.safe_load(SAMPLE.read_text()), {"job": job})
    files = state_of(declaration, namespace(), flavor(), cluster_queue(cpu=7), local_queue())
    saved = documents_in(orjson.dumps(files.to_snapshot(START)), "snapshot")
    submitted = sweep() | {"apiVersion": f"{group}/v1", "kind": kind}
    assert summary(plan(saved, submitted)) == {"starts": [f"{kind.lower()}/s"]}
    pruned, _ = ObjectPruner(files.settings()).prune(submitted)
    assert pruned["spec"].keys() == {"driver", "trials"}
