import re
from pathlib import Path

import pytest
from prometheus_client.parser import text_string_to_metric_families

from pykueue.manager.metrics import exposition, families
from pykueue.manager.metrics.counts import Counts
from tests import builders
from tests.manager.metrics.rig import RESOURCES, MeteredCluster, pieces_of

MANUAL = Path(__file__).parents[3] / "docs/monitoring.md"


def written(family, observations):
    counts = Counts()
    for subject, amount in observations:
        counts.add(family, subject, ("",), amount)
    return list(exposition.of_counted(family, counts.series(family), "leader"))


def parsed(pieces):
    (family,) = text_string_to_metric_families(b"".join(pieces).decode())
    return family.samples


@pytest.mark.parametrize(
    ("family", "subject", "last"),
    [
        (families.ADMISSION_WAIT.cluster_queue, ("a",), "40960"),
        (families.ADMISSION_WAIT.local_queue, ("a", "b"), "10240"),
        (families.RESERVATION_WAIT.cluster_queue, ("a",), "10240"),
    ],
)
def test_bounds_are_spelt_as_kueue_spells_them(family, subject, last):
    bounds = [s.labels["le"] for s in parsed(written(family, [(subject, 1)])) if "le" in s.labels]
    assert bounds[:4] + bounds[-2:] == ["1", "2.5", "5", "10", last, "+Inf"]


@pytest.mark.parametrize(
    ("seconds", "bound", "total"),
    [(-3, "1", 0), (1, "1", 1), (1.1, "2.5", 1.1), (1e9, "+Inf", 1e9)],
)
def test_the_first_bucket_that_counts_an_observation(seconds, bound, total):
    found = parsed(written(families.READY_WAIT.cluster_queue, [(("a",), seconds)]))
    assert next(sample.labels["le"] for sample in found if sample.value) == bound
    assert found[-1].value == total


def test_a_large_family_comes_in_small_pieces_under_one_header():
    pieces = written(families.READY_WAIT.cluster_queue, [((f"q{n}",), 1) for n in range(250)])
    assert len(pieces) == 3
    assert b"".join(pieces).count(b"# TYPE") == 1
    assert len({sample.labels["cluster_queue"] for sample in parsed(pieces)}) == 250


@pytest.mark.parametrize("pair", [families.ADMISSIONS, families.READY_WAIT])
def test_label_values_stay_text(pair):
    odd = '{a"} 1\nb\r%s\\'
    found = parsed(written(pair.cluster_queue, [((odd,), 1)]))
    assert {sample.labels["cluster_queue"] for sample in found} == {odd}


def test_the_cluster_may_change_at_any_point_of_a_scrape():
    cluster = MeteredCluster(**RESOURCES)
    cluster.queue("q0", cohortName="c0")
    pieces = []
    for n, piece in enumerate(pieces_of(cluster.metrics), 1):
        pieces.append(piece)
        cluster.queue(f"q{n}", cohortName=f"c{n}")
        cluster.delete(cluster.create(builders.workload(queue=f"q{n}")))
        cluster.delete(builders.local_queue(f"q{n - 1}"))
        cluster.delete(builders.cluster_queue(f"q{n - 1}"))
    names = re.findall(r"# TYPE (\w+)", b"".join(pieces).decode())
    assert list(text_string_to_metric_families(b"".join(pieces).decode()))
    assert len(names) == len(set(names)) > 10


def test_the_manual_lists_every_metric():
    defined = vars(families).values()
    shown = [
        each.cluster_queue if isinstance(each, families.FamilyPair) else each for each in defined
    ]
    names = {each.name for each in shown if isinstance(each, families.Family)}
    listed = set(re.findall(r"^\| `(\w+)`", MANUAL.read_text(), re.M))
    assert {name.removeprefix("kueue_") for name in names} <= listed
