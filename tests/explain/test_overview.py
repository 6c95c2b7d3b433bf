"""The rows that `top` shows."""

import pytest

from pykueue.api.times import format_time
from pykueue.explain.top.overview import quota_rows, topology_rows
from tests import builders
from tests.builders import KUEUE, obj, workload
from tests.engine.harness import Cluster

RACK, HOST = "example.com/rack", "kubernetes.io/hostname"


def cohort(name, parent=None):
    return obj(KUEUE, "Cohort", name, spec={"parentName": parent} if parent else {})


@pytest.fixture(scope="module")
def cluster():
    cluster = Cluster()
    cluster.create(cohort("team", "all"))
    cluster.queue(cpu={"nominalQuota": 2, "borrowingLimit": 4}, cohortName="team")
    cluster.create(
        builders.cluster_queue(
            "thrifty", {"nominalQuota": 5, "lendingLimit": 1}, cohortName="team"
        ),
        builders.cluster_queue("rich", 10, cohortName="all"),
        builders.cluster_queue("held", 1, stopPolicy="Hold"),
    )
    cluster.create(workload("borrower", cpu="4500m"))
    cluster.wait(100)
    cluster.oldest = format_time(cluster.now)
    cluster.create(workload("early", cpu=3))
    cluster.wait(100)
    cluster.create(workload("urgent", cpu=3, priority=9))
    return cluster


def test_the_tree_adds_up(cluster):
    rows = list(quota_rows(cluster.engine.explain_sources))
    assert [(r["name"], r.get("parent"), *list(r["resources"][0].values())[2:]) for r in rows] == [
        # quota, used, borrowed, limit
        ("all", None, "17", "4500m", "0", "17"),
        ("rich", "all", "10", "0", "0", "13"),
        ("team", "all", "7", "4500m", "1500m", "17"),  # of its 7, only 3 are shared
        ("main", "team", "2", "4500m", "2500m", "6"),
        ("thrifty", "team", "5", "0", "0", "17"),
        ("held", None, "1", "0", "0", "1"),
    ]
    waits = {row["name"]: (row["waiting"], row.get("waitingSince")) for row in rows}
    assert waits["all"] == waits["main"] == (2, cluster.oldest)
    assert waits["rich"] == (0, None)
    assert [row["name"] for row in rows if row.get("inactive") == "Stopped"] == ["held"]


@pytest.mark.parametrize(("namespace", "shown"), [("team", ["all", "team", "main"]), ("x", [])])
def test_a_namespace_sees_only_the_way_to_its_queues(cluster, namespace, shown):
    assert [row["name"] for row in quota_rows(cluster.engine.explain_sources, namespace)] == shown


def test_a_cycle_of_cohorts_shows_each_member_once():
    cluster = Cluster()
    cluster.create(cohort("a", "b"), cohort("b", "a"))
    cluster.queue(cohortName="a")
    assert [row["name"] for row in quota_rows(cluster.engine.explain_sources)] == ["a", "b", "main"]


def node(name, rack):
    status = {"allocatable": {"cpu": "8", "memory": "1Gi", "pods": "9"}}
    status["conditions"] = [{"type": "Ready", "status": "True"}]
    return obj("v1", "Node", name, labels={"pool": "a", RACK: rack, HOST: name}, status=status)


def test_domains_show_the_resources_that_have_quota():
    cluster = Cluster()
    levels = [{"nodeLabel": RACK}, {"nodeLabel": HOST}]
    cluster.create(
        node("n0", "r0"),
        node("n1", "r0"),
        node("n2", "r1"),
        obj(KUEUE, "Topology", "racks", spec={"levels": levels}),
        builders.flavor(nodeLabels={"pool": "a"}, topologyName="racks"),
    )
    cluster.queue()
    cluster.create(builders.job(pod=builders.template(2, nodeSelector={HOST: "n2"})))
    rows = list(topology_rows(cluster.engine.explain_sources, "team"))
    assert [("/".join(r["path"]), r["nodes"], *r["resources"]) for r in rows] == [
        (path, nodes, {"resource": "cpu", "capacity": str(8 * nodes), "free": free})
        for path, nodes, free in [
            ("", 3, "22"),
            ("r0", 2, "16"),
            ("r0/n0", 1, "8"),
            ("r0/n1", 1, "8"),
            ("r1", 1, "6"),
            ("r1/n2", 1, "6"),
        ]
    ]
    assert list(topology_rows(cluster.engine.explain_sources, "elsewhere")) == []


def test_rows_show_vacant_slots_of_a_rack_as_they_were_when_the_question_was_asked():
    cluster = Cluster()
    cluster.create(
        node("n0", "r0"),
        node("n1", "r0"),
        obj(KUEUE, "Topology", "racks", spec={"levels": [{"nodeLabel": RACK}]}),
        builders.flavor(nodeLabels={"pool": "a"}, topologyName="racks"),
    )
    cluster.queue()
    running = cluster.create(builders.workload(cpu=3))
    sources = cluster.engine.explain_sources
    domains, queues = topology_rows(sources), quota_rows(sources)
    cluster.delete(running)
    cluster.create(node("n2", "r0"))
    assert [(row["nodes"], row["resources"][0]["free"]) for row in domains] == [(2, "13")] * 2
    assert [row["resources"][0]["used"] for row in queues] == ["3"]
