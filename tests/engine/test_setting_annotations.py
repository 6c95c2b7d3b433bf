"""Bad values, misspelt names and wrong places of the annotations that hold settings."""

import pytest
from click.testing import CliRunner

from pykueue.api import json_text
from pykueue.api.objects import merged
from pykueue.api.queue_annotations import QueueAnnotations
from pykueue.cli.main import main
from pykueue.planning.cluster_files import PlanningError
from tests import builders as b
from tests.engine.harness import Cluster, Refused
from tests.planning.helpers import plan, snapshot

RESERVE, ORDER = "pykueue/reserve-after", "pykueue/order"
LIMIT, MIN_RUN = "pykueue/default-time-limit", "pykueue/min-run-time"
SITE = [b.flavor(), b.cluster_queue(), b.local_queue()]
BAD_DURATIONS = {
    "4 h": "without spaces",
    "4": "as in 4h, 4m or 4s",
    "1d": "write 24h",
    "": "remove the annotation",
    "-1h": "must not be negative. Write one like",
    "9" * 400 + "h": "292 years. Write one like",
    "4H": "Write one like",
    "4h\n": "'4h\\n' is not a duration",
}
BAD = [
    *((key, *case) for key in (RESERVE, LIMIT, MIN_RUN) for case in BAD_DURATIONS.items()),
    *((ORDER, value, "OldestFirst or ShortestFirst") for value in ("shortestfirst", "")),
    *((LIMIT, value, "For no limit, remove") for value in ("0", "0s", "1500ms", "600000h")),
]


def annotated(obj, annotations):
    return merged(obj, {"metadata": {"annotations": annotations}})


@pytest.mark.parametrize(("key", "value", "remedy"), BAD, ids=lambda text: text[-20:])
def test_a_bad_value_is_refused_by_name_with_a_remedy(key, value, remedy):
    queue = annotated(b.cluster_queue(), {key: value})
    with pytest.raises(Refused) as refused:
        Cluster().create(queue)
    assert str(refused.value).startswith(f"metadata.annotations[{key}]: ")
    assert remedy in str(refused.value) and len(str(refused.value)) < 300


def test_plan_refuses_a_bad_value():
    with pytest.raises(PlanningError, match=r"ClusterQueue .main.*default-time-limit.*write 48h"):
        plan(SITE, annotated(b.cluster_queue(), {LIMIT: "2d"}))


def test_a_fraction_of_an_hour_is_a_whole_number_of_seconds():
    assert QueueAnnotations.parse({LIMIT: "1.1h"}) == QueueAnnotations(default_time_limit=3960)


COHORT = b.obj(b.KUEUE, "Cohort", "all", spec={})
STRAY = [
    (b.cluster_queue(), "pykueue/reserve-afer", f"Did you mean {RESERVE}?"),
    (b.cluster_queue(), "pykueue/reserveAfter", f"Did you mean {RESERVE}?"),
    (b.cluster_queue(), "pykueue.io/order", f"Did you mean {ORDER}?"),
    (b.cluster_queue(), "kueue.x-k8s.io/min-run-time", f"Did you mean {MIN_RUN}?"),
    (b.cluster_queue(), "pykueue/backfill", f"use one of {RESERVE}, {ORDER}"),
    (b.cluster_queue(), "pykueue/preemptible", "Put it on a WorkloadPriorityClass"),
    (b.local_queue(), LIMIT, "on this LocalQueue. Put it on a ClusterQueue"),
    (b.local_queue(), "pykueue/paused", "Put it on a job"),
    (COHORT, RESERVE, "on this Cohort. Put it on a ClusterQueue"),
    (b.priority_class("high", 1), MIN_RUN, "Put it on a ClusterQueue"),
    (b.job(), LIMIT, "max-exec-time-seconds"),
    (b.job(), "pykueue/pause", "Did you mean pykueue/paused?"),
    (b.workload(), "pykueue/preemptible", "Put it on a WorkloadPriorityClass"),
]


@pytest.mark.parametrize(("obj", "key", "remedy"), STRAY, ids=[each[1] for each in STRAY])
def test_an_annotation_without_effect_gets_one_warning(obj, key, remedy):
    cluster, obj = Cluster(), annotated(obj, {key: "1h"})
    cluster.create(obj)
    [warning] = [each for each in cluster.warnings if key in each]
    assert remedy in warning
    assert [each for each in plan(SITE, obj).warnings if key in each] == [
        f"{obj['kind']} {obj['metadata']['name']}: {warning}"
    ]
    cluster.patch(obj, {"metadata": {"labels": {"unrelated": "edit"}}})
    assert not cluster.warnings


def test_a_setting_that_is_written_as_a_label_gets_a_warning():
    cluster = Cluster()
    queue = cluster.create(merged(SITE[1], {"metadata": {"labels": {ORDER: "ShortestFirst"}}}))
    assert "Make it an annotation" in cluster.warnings[0]
    assert cluster.event_reasons(queue) == ["IgnoredAnnotation"]


def test_good_values_and_other_peoples_annotations_get_no_word():
    good = {RESERVE: "0", ORDER: "OldestFirst", LIMIT: "24h", MIN_RUN: "1h30m", "a.io/order": "x"}
    cluster = Cluster()
    queue = cluster.create(b.flavor(), annotated(b.cluster_queue(), good))
    assert not cluster.warnings and not cluster.event_reasons(queue)
    assert queue["status"]["conditions"][0]["message"] == "Can admit new workloads"


def test_a_stored_bad_value_is_reported_and_blocks_nothing(tmp_path):
    cluster = Cluster()
    queue = cluster.patch(cluster.queue(), annotated({}, {LIMIT: "1d"}), webhooks=False)
    said = f"metadata.annotations[{LIMIT}] is ignored: '1d' is not a duration"
    [active] = queue["status"]["conditions"]
    assert active["message"].startswith(f"Can admit new workloads. {said}")
    assert cluster.event_reasons(queue) == ["IgnoredAnnotation"]
    workload = cluster.create(b.workload())
    assert cluster.record(workload).is_admitted

    (tmp_path / "s.json").write_bytes(json_text.encode(snapshot(cluster)[0]))
    top = CliRunner().invoke(main, ["top", "--from", str(tmp_path / "s.json")])
    assert f"ClusterQueue main: {said}" in " ".join(top.output.split())
    assert any(said in each for each in plan(snapshot(cluster), b.cluster_queue(cpu=8)).warnings)

    cluster.patch(queue, {"spec": {"queueingStrategy": "StrictFIFO"}})
    with pytest.raises(Refused, match="2d"):
        cluster.patch(queue, annotated({}, {LIMIT: "2d"}))
    mended = cluster.patch(queue, annotated({}, {LIMIT: "24h"}))
    assert mended["status"]["conditions"][0]["message"] == "Can admit new workloads"

    cluster.patch(queue, annotated({}, {ORDER: "x"}), webhooks=False)
    cluster.delete(workload)
    cluster.delete(queue)
    assert cluster.get(queue) is None
