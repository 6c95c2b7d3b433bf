"""The running summaries give what a full pass over the pods would, at a cost that does not grow."""

import random
import sys
from contextlib import contextmanager

import pytest

from pykueue.api.kinds import NODE, POD, WORKLOAD
from pykueue.api.objects import clone, merged
from pykueue.api.times import format_time
from pykueue.controllers.live_pods.buckets import LivePodBuckets
from pykueue.engine.store import Store
from pykueue.integrations import pod_buckets
from pykueue.integrations.pods.reconciler import PodReconciler
from pykueue.integrations.pods.workload_pods import WARNINGS_AT_ONCE
from pykueue.integrations.topology.ungater import Ungater
from tests import builders
from tests.benchmarks.cases import pod_groups
from tests.builders import PREFIX, QUEUE
from tests.integrations.pods.pod_cluster import PAUSED, TOTAL, PodCluster, member, name_of

SIZE = 8
SMALL = builders.template()


@contextmanager
def full_pass(monkeypatch):
    """Have each summary made anew from the store, with a bucket for each pod."""

    def summary(store, index, value, make):
        made = make()
        if isinstance(made, pod_buckets.PodBuckets):
            made._traits = lambda pod: pod.meta.uid
        for record in store.find(index, value):
            made.put(record)
        return made

    with monkeypatch.context() as patched:
        patched.setattr(Store, "summary", summary)
        yield


@pytest.fixture
def compared(monkeypatch):
    """Compare each plan and each report with that of a full pass. Return those that were made."""
    results = []

    def compare(owner, method):
        original = getattr(owner, method)

        def both(*arguments):
            result = original(*arguments)
            with full_pass(monkeypatch):
                assert result == original(*arguments)
            results.append(result)
            return result

        monkeypatch.setattr(owner, method, both)

    compare(PodReconciler, "reconcile")
    compare(PodReconciler, "report")
    compare(Ungater, "reconcile")
    return results


class Users:
    """Makes random changes to a group, and leaves the engine's requests in flight for a while."""

    def __init__(self, group, seed):
        self.group, self.random, self.in_flight = group, random.Random(seed), []

    def step(self):
        group, choose = self.group, self.random.choice
        choose([self.create] * 4 + [self.change_pod] * 6 + [self.change_other])()
        group.now += choose([0, 0, 0, 1, 1, 40])
        self.in_flight += group.engine.advance(group.now, 64)
        self.random.shuffle(self.in_flight)
        for _ in range(self.random.randint(len(self.in_flight) // 2, len(self.in_flight))):
            request = self.in_flight.pop()
            group.engine.handle_result(request, group.api.answer(request, group.now), group.now)

    def create(self):
        index = self.random.randrange(SIZE + 3)
        pod = clone(self.group.new_pod(index, f"web-{index}"))
        if self.group.api.get(POD, (builders.NAMESPACE, name_of(pod))):
            return
        if self.random.random() < 0.15:
            pod = merged(pod, self.random.choice(self.oddities(pod)))
        result = self.group.run_webhooks(POD, pod, None)
        self.group.put(result.obj)

    def oddities(self, pod):
        larger = builders.template(2)["spec"]["containers"]
        notes = [
            {TOTAL: "3"},
            {PAUSED: "true"},
            {PREFIX + "retriable-in-group": "false"},
            {PREFIX + "pod-group-serving": "true"},
            {PREFIX + "pod-group-fast-admission": "true"},
            {PREFIX + "role-hash": "other"},
            {PREFIX + "workload": "team"},
            {"pykueue/deactivated": f"{name_of(pod)}/earlier"},
        ]
        labels = [{QUEUE: "other"}, {PREFIX + "prebuilt-workload-name": "team"}]
        return [
            *({"metadata": {"annotations": each}} for each in notes),
            *({"metadata": {"labels": each}} for each in labels),
            {"metadata": {"ownerReferences": None}},
            {"spec": {"containers": larger}},
            {"spec": {"priorityClassName": "missing"}},
            {"spec": {"nodeSelector": {pod_groups.HOST: "n1"}}},
            {"spec": {"nodeSelector": {"pool": "other"}}},
        ]

    def change_pod(self):
        if not (pods := self.group.api.all(POD)):
            return
        pod, now = self.random.choice(pods), format_time(self.group.now)
        ready = {"type": "Ready", "status": self.random.choice(["True", "True", "False"])}
        running = {"phase": "Running", "conditions": [ready | {"lastTransitionTime": now}]}
        gone = {"deletionTimestamp": now, "deletionGracePeriodSeconds": None}
        changes = [{"metadata": gone}, self.random.choice(self.oddities(pod))]
        if not pod["spec"].get("schedulingGates"):
            changes += [{"spec": {"nodeName": "n0"}, "status": running}] * 5
            changes += [{"status": {"phase": phase}} for phase in ("Succeeded", "Failed")]
            changes += [{"metadata": gone | {"deletionGracePeriodSeconds": 30}}]
        elif self.random.random() < 0.7:
            changes = [{"status": {"phase": "Pending"}}]
        else:
            changes += [{"spec": {"schedulingGates": None}}]
        self.group.put(merged(pod, self.random.choice(changes)))

    def change_other(self):
        group, choose = self.group, self.random.choice
        active = {"spec": {"active": choose([True, True, False])}}
        changes = [(workload, active) for workload in group.api.all(WORKLOAD)[:2]]
        cordon = {"spec": {"unschedulable": choose([True, False, False])}}
        changes += [(node, cordon) for node in group.api.all(NODE)[:1]]
        if owner := getattr(group, "owner", None):
            changes.append((owner, {"spec": {"replicas": self.random.randint(0, SIZE + 2)}}))
        if changes:
            group.put(group.changed(*choose(changes)))


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("topology", [False, True], ids=["plain", "topology"])
@pytest.mark.parametrize("kind", ["pod_group", "statefulset", "lws", "lws_pairs"])
def test_plans_and_reports_are_those_of_a_full_pass(compared, kind, topology, seed):
    group = pod_groups.KINDS[kind](SIZE, topology, SMALL)
    users = Users(group, f"{kind}/{topology}/{seed}")
    for index in range(SIZE * (seed % 2)):
        group.create(group.new_pod(index, f"web-{index}"))
    for _ in range(120):
        users.step()
    assert any(getattr(result, "writes", ()) for result in compared)


@pytest.mark.parametrize("seed", range(20))
def test_selections_agree_with_sorted_lists(seed):
    choose = random.Random(seed)
    buckets, pods = LivePodBuckets(lambda pod: None), {}
    for _ in range(60):
        name = f"p{choose.randrange(25)}"
        if name in pods and choose.random() < 0.3:
            buckets.remove(pods.pop(name))
            continue
        obj = builders.obj("v1", "Pod", name, spec=builders.template(choose.randint(1, 3))["spec"])
        pods[name] = POD.parse(merged(obj, {"metadata": {"uid": name}}))
        buckets.first_seen[name] = choose.randrange(10)
        buckets.put(pods[name])
    everything = buckets.select(Store([POD], lambda *_: None, lambda *_: False), 0)
    in_order = sorted(pods.values(), key=lambda pod: buckets.first_seen[pod.meta.uid])

    def draw():
        cpu, count = choose.randint(1, 3) * 1000, choose.randint(0, 15)
        selection = everything.where(lambda pod: pod.requests["cpu"] != cpu)
        listed = [pod for pod in in_order if pod.requests["cpu"] != cpu]
        if choose.random() < 0.5:
            return selection.head(count), listed[:count]
        return selection.tail(count), listed[::-1][:count][::-1]

    for _ in range(20):
        (one, first), (other, second) = draw(), draw()
        assert (list(one), len(one)) == (first, len(first))
        assert list(one - other) == [pod for pod in first if pod not in second]
        assert list(one & other) == [pod for pod in first if pod in second]
        assert list(one | other) == [pod for pod in in_order if pod in first + second]
        assert [pod for pod in in_order if pod in one] == first
        by_arrival = [pod for pod in pods.values() if pod in first]
        assert (one.earliest(3), one.latest(3)) == (by_arrival[:3], by_arrival[-3:])


def calls_for_each_event(kind, size, topology):
    """Return how many Python calls the integrations and the live pod checks make for each event."""
    group, calls = pod_groups.KINDS[kind](size, topology, SMALL), 0

    def count(frame, event, argument):
        nonlocal calls
        path = frame.f_code.co_filename
        calls += event == "call" and ("pykueue/integrations" in path or "live_pods" in path)

    def measure(*objects):
        before = calls
        sys.setprofile(count if len(objects) == 1 else None)
        try:
            group.seconds(*objects)
        finally:
            sys.setprofile(None)
        return calls - before

    return pod_groups.costs(group, 3, measure)


@pytest.mark.parametrize("kind", pod_groups.KINDS)
def test_an_event_takes_no_more_calls_in_a_larger_group(kind):
    small, large = (calls_for_each_event(kind, size, topology=True) for size in (16, 96))
    grown = {e for e in small if large[e] > 1.1 * small[e] and not e.endswith("of all")}
    # The write that adds an owner to the Workload has all the others too.
    assert grown <= {"creation", "replacement"}
    assert kind in ("statefulset", "lws") or "creation" not in grown


def test_each_pod_of_a_long_line_is_warned_once():
    cluster = PodCluster()
    cluster.queue()
    cluster.create(builders.workload("team"))
    pods = [cluster.create(member(f"p{i}", total=100)) for i in range(WARNINGS_AT_ONCE + 2)]
    cluster.wait(60)
    assert all(cluster.event_reasons(pod) == ["WorkloadNameConflict"] for pod in pods)
