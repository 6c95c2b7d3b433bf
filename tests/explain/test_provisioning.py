"""What `why` and `top` say of a job behind a ProvisioningRequest check."""

import pytest

from pykueue.api.provisioning import PROVISIONING_REQUEST
from pykueue.api.times import format_time
from pykueue.core.view import Unwatched
from pykueue.explain.top.overview import quota_rows
from tests import builders as b
from tests.controllers.provisioning.harness import CLASS, Autoscaled, Tolerant, config, name_of
from tests.explain.device_site import why
from tests.explain.test_devices import capacity
from tests.planning.helpers import acknowledge_stops

RETRIES = {"backoffLimitCount": 1, "backoffBaseSeconds": 60}


@pytest.fixture
def cluster():
    return Autoscaled(observer=Tolerant(), retryStrategy=RETRIES)


def say(cluster, job, message, **states):
    cluster.say(cluster.request_of(cluster.workload_of(job)), message, **states)
    acknowledge_stops(cluster)


def test_a_job_with_quota_waits_for_the_autoscaler_and_is_promised_no_start(cluster):
    job = cluster.create(b.job())
    request = name_of(cluster.request_of(cluster.workload_of(job)))
    assert "has not answered yet" in why(cluster, job).details[1]
    say(cluster, job, "Expected in\n2 hours" + "!" * 5000, Accepted=True, Provisioned=False)

    answer = why(cluster, job)
    assert (answer.verdict, answer.brief, answer.starts_by) == ("WAITING", "autoscaler", None)
    assert answer.headline.endswith(f"ProvisioningRequest {request} (attempt 1 of 2).")
    assert "no nodes yet: ByTest: Expected in 2 hours!" in answer.details[1]
    assert len(answer.details[1]) < 800
    [entry] = answer.to_obj()["provisioning"]
    assert entry.pop("answer").items() >= {"type": "Provisioned", "status": "False"}.items()
    names = {"check": "nodes", "config": "nodes", "request": request, "class": CLASS}
    assert entry == names | {"state": "Pending", "attempt": 1, "attempts": 2}
    [row] = quota_rows(cluster.engine.explain_sources)
    assert (row["provisioning"], row["admitted"], row["waiting"]) == (1, 0, 0)
    assert capacity(cluster, "cpu") is None


def test_the_pause_before_a_retry_and_then_the_last_failure(cluster):
    job = cluster.create(b.job())
    say(cluster, job, "Out of stock", Failed=True)
    events = [each["message"] for each in cluster.api.events if each["reason"] == "Waiting"]
    assert events and not any("stopping" in each or "is Retry" in each for each in events)
    answer, until = why(cluster, job), cluster.record(cluster.workload_of(job)).requeue_at
    assert answer.headline.startswith("the autoscaler gave it no nodes (attempt 1 of 2), and it is")
    assert answer.figures["provisioning"][0]["retriesAt"] == format_time(until)
    assert format_time(until) in answer.headline
    assert "If that attempt fails too, it is deactivated." in answer.details
    assert answer.details[0] == "Retrying after failure: Out of stock."
    assert not any("evicted" in each for each in answer.details)

    cluster.wait(61)
    assert "(attempt 2 of 2)" in why(cluster, job).headline
    say(cluster, job, "Still out", Failed=True)
    answer = why(cluster, job)
    assert answer.verdict == "PAUSED" and "Still out" in answer.headline
    assert any("It got no nodes, and no retry follows" in each for each in answer.details)
    assert any("patch workload" in each for each in answer.details) and not answer.remedies
    cluster.patch(cluster.workload_of(job), {"spec": {"active": True}})
    assert "(attempt 1 of 2)" in why(cluster, job).headline


def test_a_revocation_is_told_apart(cluster):
    job = cluster.create(b.job())
    cluster.provide(cluster.workload_of(job))
    cluster.wait(100)
    say(cluster, job, "Time is up", CapacityRevoked=True)
    answer = why(cluster, job)
    assert answer.verdict == "PAUSED" and "Time is up" in answer.headline
    assert any("took its nodes back" in each for each in answer.details)


def test_a_refused_create_is_quoted(cluster):
    cluster.intercept(PROVISIONING_REQUEST, "create", lambda _: "exceeded quota: count")
    answer = why(cluster, cluster.create(b.job()))
    assert answer.brief == "cannot ask for nodes" and "exceeded quota: count" in answer.headline
    assert "exceeded quota" in answer.figures["provisioning"][0]["obstacle"]


@pytest.mark.parametrize(
    ("cause", "remedy"), [(Unwatched.NO_CRD, "Install it"), (Unwatched.NO_RIGHT, "ClusterRole")]
)
def test_a_missing_crd_or_right_is_named_with_its_remedy(cluster, cause, remedy):
    job = cluster.create(b.job())
    cluster.engine.set_unwatched(PROVISIONING_REQUEST, cause)
    cluster.settle()
    for answer in why(cluster, job), why(cluster, cluster.create(b.job("later"))):
        assert sum(remedy in each for each in answer.details) == 1, answer


def test_a_missing_config_is_named(cluster):
    job = cluster.create(b.job())
    cluster.delete(config())
    reserved, pending = why(cluster, job), why(cluster, cluster.create(b.job("later")))
    assert (reserved.verdict, pending.verdict) == ("WAITING", "NEVER")
    for answer in reserved, pending:
        assert any("ProvisioningRequestConfig nodes does not exist" in e for e in answer.details)


@pytest.mark.parametrize("annotations", [{}, {"pykueue/reserve-after": "1s"}])
def test_time_limits_give_no_start_that_the_autoscaler_decides(cluster, annotations):
    cluster.patch(b.cluster_queue(), {"metadata": {"annotations": annotations}})
    limit = {b.PREFIX + "max-exec-time-seconds": "600"}
    cluster.provide(cluster.workload_of(cluster.create(b.job("first", pods=20, labels=limit))))
    job = cluster.create(b.job())
    cluster.wait(5)
    answer = why(cluster, job)
    assert answer.starts_by is None and not answer.remedies
    assert not any("would start" in each or "Starts by" in each for each in answer.lines)
