"""The dashboard and the alerts, on a real Prometheus, tell the same as `top` and the manager's log.

The manager has the default Configuration.
"""

import json
import subprocess

import pytest

from e2e.commands.conftest import PROGRAM
from e2e.monitoring.prometheus import DASHBOARD, Prometheus
from e2e.monitoring.test_scraping import scrape_config
from e2e.support.waiting import eventually
from e2e.support.world import template
from pykueue.api.times import parse_time

GPU = "nvidia.com/gpu"
QUERIES = {p["title"]: p["targets"][0]["expr"] for p in DASHBOARD["panels"] if "targets" in p}


@pytest.fixture
def prometheus(world):
    with Prometheus(world.cluster.workspace, scrape_config(world)) as prometheus:
        eventually(prometheus.scrapes_its_target, 60)
        yield prometheus


def panel(title, queue=".*"):
    query = QUERIES[title].replace("$cluster_queue", queue).replace("$resource", ".*")
    return query.replace("$__rate_interval", "5m")


def top(world, short):
    command = [PROGRAM, "top", "-A", "-o", "json"]
    done = subprocess.run(command, env=world.cluster.environment(), capture_output=True, check=True)
    [row] = (row for row in json.loads(done.stdout)["items"] if row["name"] == world.name(short))
    return row


def logged(world, job):
    text = world.manager.process.log.read_text()
    lines = (json.loads(line) for line in text.splitlines() if f'"{world.namespace}"' in line)
    return [line for line in lines if line.get("job") == job]


def test_the_dashboard_shows_the_figures_of_top(world, prometheus):
    world.queue(cpu=80, cohort="lab")
    world.queue("serving", cpu={"nominalQuota": 16, "lendingLimit": 8}, cohort="lab")
    world.admitted(world.workload("train", cpu=80), world.workload("llm", "serving", cpu=15))
    world.stays_pending(world.workload("never", cpu=200), seconds=3)
    world.stays_pending(world.workload("waiting", cpu=2), seconds=0.5)
    queue, lab = world.name("main"), top(world, "lab")
    [cpu] = lab["resources"]
    assert (cpu["used"], cpu["quota"], lab["waiting"]) == ("95", "96", 1)

    of_lab = panel("Reserved, of each cohort's quota")
    of_lab += f' and on (cohort) kueue_cohort_info{{cohort="{lab["name"]}"}}'
    expected = {
        of_lab: [pytest.approx(95 / 96)],
        panel("Waiting", queue): [1],
        panel("Can never start", queue): [1],
        panel("Awaiting admission checks", queue): [0],
    }
    eventually(lambda: {query: prometheus.values(query) for query in expected} == expected)

    # The gauge is as old as its scrape, so the two are compared by when the wait began.
    scraped = f'timestamp(pykueue_oldest_wait_seconds{{cluster_queue="{queue}"}})'
    [began] = prometheus.values(f"max({scraped}) - {panel('Oldest wait', queue)}")
    assert began == pytest.approx(parse_time(lab["waitingSince"]), abs=2)


def test_the_first_preemption_is_on_the_dashboard_and_in_the_log(world, prometheus):
    world.queue(cpu=0, cohort="lab")
    world.queue("speech", cpu=1, cohort="lab", preemption={"reclaimWithinCohort": "Any"})
    world.job("borrower")
    world.runs(1)
    evictions = f"sum({panel('Evictions a minute', world.name('main'))})"
    title = "Preemptions a minute, by the queue that gained"
    preemptions = f"sum({panel(title, world.name('speech'))})"
    eventually(lambda: prometheus.values(evictions) == prometheus.values(preemptions) == [0])

    world.admitted(world.workload_of(world.job("owner", queue="speech")))
    eventually(lambda: prometheus.values(f"{evictions} > 0 and {preemptions} > 0"))
    admitted, evicted = logged(world, "job/borrower")
    assert (admitted["msg"], admitted["level"]) == ("Workload admitted", "info")
    assert (evicted["preemptor"], evicted["cause"]) == ("job/owner", "InCohortReclamation")
    assert evicted["preemptor_cluster_queue"] == world.name("speech")


def test_alerts_come_with_their_problems_and_go_with_them(world, prometheus):
    def raised():
        ours = {world.namespace, world.name("main"), world.name("gpus")}
        return {each["alertname"] for each in prometheus.query("ALERTS") if ours & {*each.values()}}

    def gpus(count):
        return template({GPU: str(count)})

    pool, capacity = {"pool": world.name("gpus")}, {GPU: "8"}
    world.node("first", pool, capacity)
    second = world.node("second", pool, capacity)
    world.flavor("gpus", nodeLabels=pool)
    world.queue(quotas={"gpus": {GPU: 16}})
    eventually(lambda: prometheus.query(f'pykueue_flavor_idle_capacity{{flavor="{pool["pool"]}"}}'))
    assert raised() == set()

    limited = world.job(
        "limited", pod=gpus(1), labels={"kueue.x-k8s.io/max-exec-time-seconds": "1"}
    )
    eventually(lambda: raised() == {"JobsStoppedAtTheirLimit"})
    jobs = [limited, world.job("never", pod=gpus(17)), world.job("wide", pod=gpus(16))]
    eventually(lambda: "AdmittedPodsUnschedulable" in raised())
    jobs.append(world.job("behind", pod=gpus(1)))
    world.kube.patch(second, {"spec": {"unschedulable": True}})
    problems = {"WorkloadsCanNeverStart", "GPUsIdleWhileWorkWaits", "QuotaAboveNodes"}
    eventually(lambda: raised() >= problems)
    alerts = prometheus.api("alerts")["alerts"]
    summaries = [alert["annotations"]["summary"] for alert in alerts]
    assert f"Workloads of ClusterQueue {world.name('main')} can never start: 1" in summaries
    assert not [alert for alert in alerts if "error expanding" in str(alert["annotations"])]

    world.kube.patch(second, {"spec": {"unschedulable": False}})
    for job in jobs:
        world.kube.delete(job)
    eventually(lambda: raised() == set(), 60)
