"""The engine beside other people's webhooks, which hang, refuse or undo its writes."""

import pytest

from pykueue.api.objects import clone, merged
from pykueue.core.observer import Observer
from pykueue.core.requests import Outcome, Result, Write
from pykueue.engine.request_limits import MAX_IN_ALL_SLOW_SCOPES, MAX_PER_SLOW_SCOPE
from pykueue.explain import answer_why
from pykueue.explain.refused_writes import with_refused_write
from tests import builders
from tests.engine.harness import Cluster
from tests.integrations.jobs.operators import run, stop, suspended

PRIORITY = "kueue.x-k8s.io/priority-class"
DOWN = Result(Outcome.REFUSED, message='failed calling webhook "policy.example.com": refused')


class ClusterWithWebhooks(Cluster):
    """Passes each write to `webhook`, which returns a result, another write, or None to hang."""

    def __init__(self):
        self.webhook, self.hanging = lambda write: write, []
        super().__init__(Observer())

    def settle(self, most_rounds=100_000):
        for _ in range(most_rounds):
            if not self.engine.has_work(self.now):
                wake = self.engine.next_wake()
                if wake is None or wake > self.now + 0.2:
                    return
                self.now = max(wake, self.now + 0.001)
                continue
            # As the writer does, it goes on when what hangs has had a second.
            room = 32 - sum(sent_at > self.now - 1 for sent_at, _ in self.hanging)
            self.now += 0.25 * (room <= 0)
            for request in self.engine.advance(self.now, room) if room > 0 else ():
                self.requests.append(request)
                passed = self.webhook(request) if isinstance(request, Write) else request
                if passed is None:
                    self.hanging.append((self.now, request))
                else:
                    self.answer(request, passed)
        raise AssertionError("it never comes to rest")

    def answer(self, request, passed):
        result = passed if isinstance(passed, Result) else self.api.answer(passed, self.now)
        self.engine.handle_result(request, result, self.now)

    def let_through(self):
        hanging, self.hanging = self.hanging, []
        for _, request in hanging:
            self.answer(request, request)
        self.wait(2)

    def jobs_in(self, namespace, count):
        objects = [builders.local_queue(), *(builders.job(f"j{i}") for i in range(count))]
        for each in objects:
            each["metadata"]["namespace"] = namespace
        self.create(builders.namespace(namespace), *objects)
        return objects[1:]

    def is_started(self, job):
        return not self.get(job)["spec"].get("suspend")

    def refusals(self, obj):
        uid = self.get(obj)["metadata"]["uid"]
        about = (each for each in self.api.events if each["involvedObject"]["uid"] == uid)
        return [each for each in about if each["reason"] == "WriteRefused"]

    def why(self, job):
        kind, key, engine = self.kind_of(job), ("team", job["metadata"]["name"]), self.engine
        why = answer_why(engine.explain_sources, kind, key, self.now, lambda _: True)
        assert why.awaits_write or engine.wants_to_write(
            kind, engine.store.get(kind, key), self.now
        )
        return with_refused_write(why, self.refusals(job), "team", engine.store, self.now)


@pytest.fixture
def cluster():
    return ClusterWithWebhooks()


@pytest.mark.parametrize("kinds", ["Job", "Workload", "Event", "Job Workload Event LocalQueue"])
def test_a_webhook_that_hangs_in_one_namespace_delays_no_other(cluster, kinds):
    queue = cluster.queue(cpu=1000)
    cluster.webhook = lambda w: None if w.key[0] == "slow" and w.kind.name in kinds.split() else w
    slow = cluster.jobs_in("slow", 200)
    cluster.wait(5)
    assert MAX_PER_SLOW_SCOPE <= len(cluster.hanging) <= 3 * 32
    job = cluster.create(builders.job())
    cluster.wait(3)
    assert cluster.is_started(job) and "Started" in cluster.event_reasons(job)
    assert cluster.get(builders.local_queue())["status"]["admittedWorkloads"] == 1
    while cluster.hanging:
        cluster.let_through()
    assert all(cluster.is_started(each) for each in slow)
    assert all("Started" in cluster.event_reasons(cluster.get(each)) for each in slow)
    assert cluster.get(queue)["status"]["admittedWorkloads"] == 201


def test_many_slow_namespaces_share_one_limit(cluster):
    cluster.queue(cpu=1000)
    cluster.webhook = lambda w: None if w.kind.name == "Job" else w
    for number in range(12):
        cluster.jobs_in(f"slow{number}", 70)
    cluster.let_through()
    assert len(cluster.hanging) == MAX_IN_ALL_SLOW_SCOPES
    assert len({write.key[0] for _, write in cluster.hanging}) == 12


TIMED_OUT = Result(Outcome.UNKNOWN, message="did not complete in time", may_commit_for=2)


@pytest.mark.parametrize("result", [DOWN, TIMED_OUT], ids=["it fails", "it never ends"])
def test_a_job_that_a_webhook_keeps_from_starting_says_so_and_can_be_preempted(cluster, result):
    cluster.queue(cpu=1, preemption={"withinClusterQueue": "LowerPriority"})
    cluster.webhook = lambda w: result if (w.kind.name, w.key[1]) == ("Job", "low") else w
    low = cluster.create(builders.priority_class("high", 9), builders.job("low"))
    cluster.wait(120)
    (event,) = cluster.refusals(low)
    assert event["message"] == f"Cannot patch Job low: {result.message}"
    why = cluster.why(low)
    assert why.verdict == "WAITING" and result.message in why.details[0]
    high = cluster.create(builders.job("high", labels={PRIORITY: "high"}))
    cluster.wait(40)
    assert cluster.is_started(high) and not cluster.is_started(low)


@pytest.mark.parametrize("result", [DOWN, TIMED_OUT], ids=["it fails", "it never ends"])
def test_a_pod_whose_gate_a_webhook_keeps_shut_says_so_and_can_be_preempted(cluster, result):
    cluster.queue(cpu=1, preemption={"withinClusterQueue": "LowerPriority"})
    cluster.webhook = lambda w: result if w.kind.name == "Pod" else w
    low = builders.queued("v1", "Pod", "low", "main", **builders.template()["spec"])
    low = cluster.create(builders.priority_class("high", 9), low)
    cluster.wait(120)
    assert result.message in cluster.why(low).details[0]
    high = cluster.create(builders.job("high", labels={PRIORITY: "high"}))
    cluster.wait(80)
    assert cluster.is_started(high)


def test_a_write_that_is_given_up_keeps_its_quota_for_as_long_as_it_may_be_stored(cluster):
    cluster.queue(cpu=1)
    cluster.webhook = lambda w: None if w.key[1] == "first" and w.kind.name == "Workload" else w
    cluster.create(builders.workload("first"))
    second = cluster.create(builders.workload("second"))
    cluster.wait(35)
    ((_, write),) = cluster.hanging
    cluster.answer(write, TIMED_OUT)
    cluster.wait(1)
    cluster.api.answer(write, cluster.now)
    cluster.wait(60)
    assert not cluster.record(second).has_quota_reservation


@pytest.mark.parametrize("verb", ["create", "apply"], ids=["its creation", "its admission"])
def test_a_refusal_about_the_workload_is_named_on_the_job_for_as_long_as_it_lasts(cluster, verb):
    cluster.queue()
    cluster.webhook = lambda w: DOWN if (w.kind.name, w.verb) == ("Workload", verb) else w
    job = cluster.create(builders.job())
    cluster.wait(3600)
    assert 5 <= len(cluster.refusals(job)) <= 7
    assert "policy.example.com" in cluster.why(job).details[0]


@pytest.mark.parametrize("stamps", [False, True], ids=["and nothing else", "and adds a stamp"])
def test_a_policy_that_keeps_a_job_suspended_is_named_and_not_fought(cluster, stamps):
    def keep_suspended(write):
        if write.kind.name != "Job":
            return write
        stamp = {"annotations": {"seen": str(len(cluster.requests))}} if stamps else {}
        return write._replace(
            body=merged(write.body, {"spec": {"suspend": True}, "metadata": stamp})
        )

    cluster.queue()
    cluster.webhook = keep_suspended
    job = cluster.create(builders.job())
    cluster.wait(60)
    assert len([each for each in cluster.writes() if each.kind.name == "Job"]) < 30
    assert "changes spec.suspend again" in cluster.refusals(job)[0]["message"]
    assert "Started" not in cluster.event_reasons(job)
    cluster.webhook = lambda write: write
    cluster.wait(10)
    assert cluster.is_started(job) and "Started" in cluster.event_reasons(job)


def test_a_policy_that_rewrites_a_workloads_image_is_named_on_the_job(cluster):
    def mirror(write):
        if write.kind.name == "Workload" and "podSets" in write.body.get("spec", {}):
            write = write._replace(body=clone(write.body))
            write.body["spec"]["podSets"][0]["template"]["spec"]["containers"][0]["image"] = (
                "mirror"
            )
        return write

    cluster.queue()
    cluster.webhook = mirror
    job = cluster.create(builders.job())
    cluster.wait(10)
    assert "spec.podSets[0].template.spec.containers[0].image" in cluster.why(job).details[0]


DENIED = Result(Outcome.REFUSED, message='admission webhook "policy.example.com" denied it')


@pytest.mark.parametrize(
    ("answer", "has_pod", "gives_way"),
    [(DOWN, False, True), (DOWN, True, False), (DENIED, False, False)],
)
def test_a_job_without_pods_gives_way_while_its_operators_webhook_is_down(
    answer, has_pod, gives_way
):
    cluster = ClusterWithWebhooks()
    cluster.queue(cpu=1, preemption={"withinClusterQueue": "LowerPriority"})
    job = cluster.create(builders.pytorchjob())
    if has_pod:
        run(cluster, job)
    cluster.webhook = lambda write: answer if write.kind.name == "PyTorchJob" else write
    urgent = cluster.create(builders.workload("urgent", priority=9))
    cluster.wait(9)
    assert not cluster.record(urgent).may_run_pods
    cluster.wait(11)
    assert cluster.record(urgent).may_run_pods == gives_way and not suspended(cluster.get(job))

    cluster.webhook = lambda write: write
    cluster.wait(60)
    assert suspended(cluster.get(job))
    stop(cluster, job)
    cluster.wait(20)
    assert cluster.record(urgent).may_run_pods
    cluster.delete(urgent)
    assert not suspended(cluster.get(job))
