"""A series is 0 before its first event, so that `rate` and `increase` see that event."""

import pytest

from pykueue.manager.metrics import zeros
from tests import builders as b
from tests.manager.metrics.rig import MeteredCluster, families, samples
from tests.manager.metrics.test_transitions import EVICTIONS, run, stop

PREEMPTS = {"withinClusterQueue": "LowerPriority", "reclaimWithinCohort": "Any"}
OF_THE_MANAGER = "kueue_admission_attempt_duration", "kueue_workload_creation_latency"


def counted(cluster):
    """Return the value of each series of the queues' counters and histograms."""
    return {
        (sample.name, *sorted(sample.labels.items())): sample.value
        for family in families(cluster.metrics)
        if family.type != "gauge" and not family.name.startswith(("process", *OF_THE_MANAGER))
        for sample in family.samples
    }


def job(name, priority_class, **fields):
    labels = {b.PREFIX + "priority-class": priority_class} | fields.pop("labels", {})
    return b.job(name, labels=labels, **fields)


@pytest.mark.parametrize("provoke", EVICTIONS.values(), ids=map("/".join, EVICTIONS))
def test_an_admission_and_an_eviction_raise_only_series_that_were_0(provoke):
    cluster = MeteredCluster()
    cluster.queue(cohortName="lab")
    cluster.create(b.priority_class("gold", 10))
    before = counted(cluster)
    limit = {b.PREFIX + "max-exec-time-seconds": "5000"}
    subject = cluster.create(job("limited", "gold", labels=limit))
    provoke(cluster, subject)
    stop(cluster, subject)
    assert counted(cluster).keys() == before.keys()
    assert cluster.value("evicted_workloads_total") == 1


@pytest.mark.parametrize(
    ("queue", "reason"), [("main", "InClusterQueue"), ("lender", "InCohortReclamation")]
)
def test_the_first_preemption_after_a_restart_raises_a_series_that_was_0(queue, reason):
    cluster = MeteredCluster()
    cluster.queue(cpu=2, cohortName="lab", preemption=PREEMPTS)
    cluster.queue("lender", cpu=2, cohortName="lab", preemption=PREEMPTS)
    cluster.create(b.priority_class("gold", 10))
    victim = cluster.create(b.job(pod=b.template(cpu=4)))
    run(cluster, victim)
    cluster.restart()
    cluster.settle()
    before = counted(cluster)
    gainer = {"preempting_cluster_queue": queue, "reason": reason}
    assert cluster.value("preempted_workloads_total", **gainer) == 0
    cluster.create(job("urgent", "gold", queue=queue))
    stop(cluster, victim)
    assert cluster.value("preempted_workloads_total", **gainer) == 1
    assert counted(cluster).keys() == before.keys()


def test_a_queue_has_no_series_for_what_cannot_happen_in_it():
    cluster = MeteredCluster()
    cluster.queue()
    levels = [{"nodeLabel": "rack"}]
    cluster.create(b.obj(b.KUEUE, "Topology", "racks", spec={"levels": levels}))
    cluster.create(b.flavor("racked", topologyName="racks", nodeLabels={"a": "b"}))
    cluster.create(b.admission_check("check"))
    checks = {"admissionChecks": [{"name": "check"}]}
    cluster.queue("other", quotas={"racked": {"cpu": 1}}, admissionChecksStrategy=checks)
    for reason in ("NodeFailures", "AdmissionCheck"):
        assert cluster.value("evicted_workloads_total", cluster_queue="other", reason=reason) == 0
        assert cluster.value("evicted_workloads_total", cluster_queue="main", reason=reason) is None
    assert cluster.value("preempted_workloads_total") is None


def test_a_thousand_queues_have_a_bounded_number_of_zeros_and_all_that_evictions_need():
    cluster = MeteredCluster()
    cluster.create(b.flavor(), *(b.priority_class(f"class{n}", n) for n in range(10)))
    for name in (f"q{n}" for n in range(1000)):
        queue = b.cluster_queue(name, cohortName="lab", preemption=PREEMPTS)
        cluster.create(queue, b.local_queue(name), webhooks=False, settle=False)
    cluster.create(job("running", "class7", queue="q999"))
    found = [sample for sample in samples(cluster.metrics) if not sample.value]
    counters = [each for each in found if each.name.endswith(("_total", "_bucket", "_count"))]
    assert len(counters) <= zeros.MOST_SERIES
    preemptors = {each.labels.get("preempting_cluster_queue") for each in counters} - {None}
    assert len(preemptors) == 1000
    expected = {"cluster_queue": "q999", "priority_class": "class7", "reason": "Preempted"}
    assert [each.name for each in counters if expected.items() <= each.labels.items()] == [
        "kueue_evicted_workloads_total",
        "kueue_evicted_workloads_once_total",
    ]
