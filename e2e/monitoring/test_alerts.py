"""Each alert on made-up histories, which a real Prometheus scrapes with their timestamps."""

import time

import pytest

from e2e.monitoring.prometheus import ALERTS, JOB, SELECTOR, Prometheus
from e2e.support.waiting import eventually
from pykueue.sandbox.process import LOOPBACK, Workspace, free_port, python_module

MINUTES = 50  # Prometheus refuses samples that are an hour old


def steady(metric, value, **labels):
    return metric, labels, lambda minute: value


def rising(metric, a_minute, **labels):
    return metric, labels, lambda minute: a_minute * minute


def queue(pending=0, reserving=0, admitted=0, active=1, role="leader"):
    return [
        steady("kueue_pending_workloads", pending, replica_role=role, status="inadmissible"),
        steady("kueue_reserving_active_workloads", reserving, replica_role=role),
        steady("kueue_admitted_active_workloads", admitted, replica_role=role),
        steady("kueue_cluster_queue_status", active, replica_role=role, status="active"),
    ]


def replicas(metric, *values):
    return [steady(metric, value, pod=n) for n, value in enumerate(values)]


def blocked(*values, leading):
    return [
        *replicas("pykueue_admission_blocked", *values),
        *replicas("leader_election_master_status", *leading),
    ]


def evictions(reason, a_minute, first):
    return [
        rising("kueue_evicted_workloads_total", a_minute, reason=reason),
        rising("kueue_evicted_workloads_once_total", first, reason=reason),
    ]


def gauge(name, value, role="leader", **labels):
    return [steady(f"pykueue_{name}", value, replica_role=role, **labels)]


def flavor(quota=96, usable=96, idle=0, pending=0, resource="nvidia.com/gpu"):
    amounts = {"nominal_quota": quota, "usable_capacity": usable, "idle_capacity": idle}
    return [
        series
        for name, amount in (amounts | {"resource_pending": pending}).items()
        for series in gauge(f"flavor_{name}", amount, flavor="a100", resource=resource)
    ]


def timeouts_at(*minutes):
    def count(now):
        return sum(minute <= now for minute in minutes)

    return [("kueue_evicted_workloads_total", {"reason": "PodsReadyTimeout"}, count)]


# For each alert, a history that must set it off, then some that must not.
HISTORIES = {
    "PykueueDown": [replicas("up", 0, 0), replicas("up", 0, 1)],
    "PykueueHasNoLeader": [
        replicas("leader_election_master_status", 0, 0),
        replicas("leader_election_master_status", 0, 1),
    ],
    "PykueueCannotAdmit": [
        blocked(1, 0, leading=(1, 0)),
        blocked(0, 0, leading=(1, 0)),
        blocked(0, 1, leading=(1, 0)),
    ],
    "PykueueKeepsFailing": [
        [rising("pykueue_errors_total", 1)],
        [steady("pykueue_errors_total", 9)],
    ],
    "PykueueSaturated": [
        [rising("process_cpu_seconds_total", 58)],
        [rising("process_cpu_seconds_total", 30)],
    ],
    "ClusterQueueInactive": [queue(1, active=0), queue(0, active=0), queue(1)],
    "ClusterQueueStarved": [
        queue(1),
        queue(0),
        queue(1, active=0),
        queue(1, reserving=1) + queue(1, role="follower"),
    ],
    "AdmissionChecksStalled": [
        [*queue(reserving=2, admitted=1), steady("kueue_admitted_workloads_total", 1)],
        [*queue(reserving=2, admitted=1), rising("kueue_admitted_workloads_total", 1)],
        queue(reserving=2, admitted=2),
    ],
    "AdmittedPodsDoNotStart": [
        timeouts_at(10, 25, 40),
        timeouts_at(10, 40),
        evictions("Preempted", 1, 0),
    ],
    "PreemptionChurn": [evictions("Preempted", 1, 0.1), evictions("Preempted", 1, 1)],
    "WorkloadsCanNeverStart": [
        gauge("never_fitting_workloads", 1, cluster_queue=""),
        gauge("never_fitting_workloads", 0),
        gauge("never_fitting_workloads", 1, role="follower"),
    ],
    "WorkloadWaitsTooLong": [
        gauge("oldest_wait_seconds", 7 * 3600),
        gauge("oldest_wait_seconds", 5 * 3600),
    ],
    "AdmittedPodsUnschedulable": [
        gauge("unschedulable_workloads", 1),
        gauge("unschedulable_workloads", 0),
    ],
    "JobsStoppedAtTheirLimit": [
        gauge("deactivated_workloads", 1, underlying_cause="RequeuingLimitExceeded"),
        gauge("deactivated_workloads", 1, underlying_cause="AdmissionCheck"),
    ],
    "GPUsIdleWhileWorkWaits": [
        flavor(idle=16, pending=8),
        flavor(idle=16),
        flavor(idle=3, pending=8),
        flavor(usable=0, pending=8),
        flavor(idle=16, pending=8, resource="rdma/hca"),
    ],
    "QuotaAboveNodes": [flavor(usable=64), flavor(), flavor(usable=128)],
}


def exposition(end):
    for alert, histories in HISTORIES.items():
        for number, history in enumerate(histories):
            common = {"case": f"{alert}{number}", "job": JOB, "cluster_queue": "main"}
            for metric, labels, value_at in history:
                text = ",".join(f'{name}="{value}"' for name, value in (common | labels).items())
                for minute in range(MINUTES + 1):
                    moment = end - 60 * (MINUTES - minute)
                    yield f"{metric}{{{text}}} {value_at(minute)} {moment * 1000}\n"


@pytest.fixture(scope="module")
def fires():
    workspace, port, end = Workspace(), free_port(), int(time.time())
    try:
        (workspace.folder / "metrics").write_text("".join(exposition(end)))
        files = [f"--bind={LOOPBACK}", f"--directory={workspace.folder}", str(port)]
        workspace.run("files", [*python_module("http.server"), *files])
        target = {"static_configs": [{"targets": [f"{LOOPBACK}:{port}"]}]}
        with Prometheus(workspace, target | {"job_name": "x", "honor_labels": True}) as prometheus:
            eventually(lambda: prometheus.query('up{case!=""}', time=end), 60)

            def evaluate(alert, number):
                narrowed = SELECTOR.sub(rf'\1{{case="{alert}{number}",\2}}', ALERTS[alert])
                return bool(prometheus.query(narrowed, time=end))

            yield evaluate
    finally:
        workspace.close()


@pytest.mark.parametrize("alert", ALERTS)
def test_an_alert_fires_for_its_fault_alone(fires, alert):
    first, *others = (fires(alert, number) for number in range(len(HISTORIES[alert])))
    assert (first, set(others)) == (True, {False})
