"""Warnings about changes that are valid, and would not do what their author meant."""

import pytest

from pykueue.api.objects import merged
from pykueue.planning.cluster_files import PlanningError
from pykueue.sandbox.nodes import HOSTNAME, node
from tests import builders as b
from tests.planning.helpers import plan, summary

GPU = "a.io/gpu"
PRIORITY = b.PREFIX + "priority-class"
RACK = b.PREFIX + "podset-required-topology"


def server(name, pool="a", **spec):
    return node(name, {"pool": pool, "rack": "r"}, {"cpu": "64", GPU: "8"}, **spec)


def queue(name="main", flavor="default", gpus=16, **spec):
    return b.cluster_queue(name, quotas={flavor: {"cpu": 8, GPU: gpus}}, **spec)


FLAVOR = b.flavor(nodeLabels={"pool": "a"})
SITE = [FLAVOR, queue(), b.local_queue(), server("n0"), server("n1")]
COHORT = b.obj(
    b.KUEUE, "Cohort", "all", spec={"resourceGroups": [b.resource_group({"spot": {"cpu": 4}})]}
)
LEVELS = {"levels": [{"nodeLabel": "block"}, {"nodeLabel": HOSTNAME}]}

WARNINGS = {
    "ClusterQueue main shuts out the jobs of 1 LocalQueue (main -n team)": [
        queue(namespaceSelector={"matchLabels": {"team": "other"}})
    ],
    "ClusterQueue mian does not exist": [b.local_queue("other", "mian")],
    f"grow to 24 {GPU}, but its quota adds up to 16": [server("n2")],
    "no flavor with quota selects 1 new node (n2)": [server("n2", pool="b")],
    "without the condition Ready": [
        queue(gpus=24),
        merged(server("n2"), {"status": {"conditions": None}}),
    ],
    "adds up to 24, but its nodes have 24, of which only 16 can be used: the rest is not ready": [
        queue(gpus=24),
        merged(server("n2"), {"status": {"conditions": None}}),
    ],
    "without status.allocatable": [merged(server("n2"), {"status": {"allocatable": None}})],
    f"default, twin count the same 2 nodes (n0, n1). Their quota adds up to 24 {GPU}": [
        b.flavor("twin", nodeLabels={"rack": "r"}),
        queue("other", "twin", gpus=8),
    ],
    "cannot use 2 nodes (n0, n1) without a label for each level of its Topology: block": [
        b.obj(b.KUEUE, "Topology", "t", spec=LEVELS),
        b.flavor("placed", nodeLabels={"pool": "a"}, topologyName="t"),
    ],
    "no ClusterQueue can borrow the cpu of flavor spot": [COHORT, queue(cohortName="all")],
    "is in spec.template.metadata": [b.job(queue=None, pod=b.template(labels={b.QUEUE: "main"}))],
    "priority-class is an annotation here": [b.job(annotations={PRIORITY: "high"})],
    f"Did you mean {b.QUEUE}?": [b.job(queue=None, labels={b.PREFIX + "queuename": "main"})],
    "topology counts only in spec.template.metadata.annotations": [b.job(annotations={RACK: "r"})],
}


@pytest.mark.parametrize("phrase", WARNINGS)
def test_warnings(phrase):
    assert sum(phrase in warning for warning in plan(SITE, *WARNINGS[phrase]).warnings) == 1


def test_a_sound_change_gets_no_warning():
    job = b.job(labels={PRIORITY: "high"})
    assert plan(SITE, server("n2"), queue(gpus=24), b.priority_class("high", 9), job).warnings == []


def test_an_edit_of_a_queue_is_told_of_nodes_that_were_cordoned_before():
    [warning] = plan([*SITE, server("n1", unschedulable=True)], queue()).warnings
    assert "only 8 can be used: the rest is cordoned" in warning


def cron_job(job, labels=None, **spec):
    template = {"metadata": {"labels": job["metadata"].get("labels")}, "spec": job["spec"]}
    return b.queued("batch/v1", "CronJob", "eval", None, labels, jobTemplate=template, **spec)


@pytest.mark.parametrize(
    ("job", "effect"),
    [(b.job(), "starts"), (b.job(pods=9), "strands"), (b.job(labels={PRIORITY: "no"}), "strands")],
)
def test_a_cron_job_is_followed_to_its_next_job(job, effect):
    assert summary(plan(SITE, cron_job(job))) == {effect: ["cronjob/eval"]}


def test_a_queue_label_on_the_cron_job_itself_is_named():
    found = plan(SITE, cron_job(b.job(queue=None), {b.QUEUE: "main"}))
    assert summary(found) == {}
    assert "no effect on a CronJob: put it in spec.jobTemplate.metadata.labels" in found.warnings[0]


def test_a_suspended_cron_job_starts_nothing():
    found = plan(SITE, cron_job(b.job(), suspend=True))
    assert (summary(found), found.warnings) == ({}, ["left out, as it is suspended: cronjob/eval"])


def test_a_fault_of_the_job_template_names_the_cron_job():
    with pytest.raises(PlanningError, match="CronJob 'eval'"):
        plan(SITE, cron_job(b.job(labels={b.PREFIX + "max-exec-time-seconds": "soon"})))
