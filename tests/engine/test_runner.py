"""The runner keeps the contract of `Hooks` for any reconciler, not only for that of Workloads."""

import pytest

from pykueue.api.kinds import NAMESPACE
from pykueue.api.settings import Settings
from pykueue.core import requests
from pykueue.core.observer import Observer
from pykueue.core.reconciler import Hooks, Plan, Urgency
from pykueue.core.requests import Outcome, Read, Result
from pykueue.engine.refusals import Refusals
from pykueue.engine.review import Reviewer
from pykueue.engine.runner import Runner
from pykueue.engine.store import Store
from pykueue.engine.work_queue import Controller


def namespace(version, name="a", **labels):
    metadata = {"name": name, "uid": name, "resourceVersion": str(version), "labels": labels}
    return {"metadata": metadata}


class Labeller(Hooks):
    """Labels a Namespace, and records each hook with the version that the store had by then."""

    def __init__(self):
        self.calls, self.urgencies, self.deferrable = [], {}, False
        self.store = store = Store([NAMESPACE], lambda *_: None, lambda *_: False)
        reviewer = Reviewer([], None, Settings(), store)
        self.runner = Runner(
            store, self.observe, lambda _: None, reviewer, Refusals(store, {}), Observer()
        )
        self.controller = Controller(self, hooks=self)

    def observe(self, kind, obj):
        self.store.put(kind, kind.parse(obj))

    def enqueue(self, name):
        self.observe(NAMESPACE, namespace(1, name))
        self.runner.add((self.controller, name))

    def meta(self, name):
        return self.store.get(NAMESPACE, ("", name)).meta

    def reconcile(self, key, view, now):
        write = requests.patch(NAMESPACE, self.meta(key), {"metadata": {"labels": {"x": "y"}}})
        return Plan((write,), deferrable=self.deferrable)

    def urgency(self, key, view):
        return self.urgencies.get(key) or super().urgency(key, view)

    def written(self, key, succeeded):
        self.calls.append(("written", succeeded, self.meta(key).resource_version))

    def failed(self, key, view, retry_at):
        self.calls.append(("failed", self.meta(key).resource_version))


@pytest.fixture
def labeller():
    return Labeller()


STORED, NOT_STORED = Result(Outcome.DONE, namespace(2, x="y")), Result(Outcome.DONE, namespace(1))
EDITED = Result(Outcome.DONE, namespace(2))
LOST, CONFLICT, REFUSED = map(Result, (Outcome.UNKNOWN, Outcome.CONFLICT, Outcome.REFUSED))
# The results of the write and of what follows it, and the one hook that the last result calls.
ENDINGS = {
    "it succeeds": ([STORED], ("written", True, 2)),
    "it is refused": ([REFUSED], ("failed", 1)),
    "it changes nothing": ([NOT_STORED], ("failed", 1)),
    "it conflicts with an edit": ([CONFLICT, EDITED], ("written", False, 2)),
    "its answer is lost": ([LOST, CONFLICT, STORED], ("written", False, 2)),
    "a refusal says nothing of a lost one": ([LOST, REFUSED, STORED], ("written", True, 2)),
    "the read after it fails": ([LOST, CONFLICT, LOST, STORED], ("written", False, 2)),
}


@pytest.mark.parametrize(("results", "call"), ENDINGS.values(), ids=ENDINGS)
def test_one_hook_is_called_once_the_store_shows_what_became_of_a_write(labeller, results, call):
    labeller.enqueue("a")
    sent = labeller.runner.step(0)
    for now, result in enumerate(results):
        assert not labeller.calls
        (request,) = sent or labeller.runner.begin_round(now, room=1)
        labeller.runner.handle_result(request, result, now)
        sent = None
    assert labeller.calls == [call]


def test_a_reconciler_that_raises_has_failed(labeller):
    labeller.reconcile = lambda *_: 1 / 0
    labeller.enqueue("a")
    assert labeller.runner.step(0) == []
    assert labeller.calls == [("failed", 1)]


def test_a_plan_whose_read_fails_has_failed(labeller):
    reconcile, read = labeller.reconcile, Read(NAMESPACE, "", "a")
    labeller.reconcile = lambda *arguments: reconcile(*arguments)._replace(read_first=(read,))
    labeller.enqueue("a")
    (request,) = labeller.runner.step(0)
    labeller.runner.handle_result(request, LOST, 0)
    assert request == read and labeller.calls == [("failed", 1)]


def test_keys_go_in_the_order_of_their_urgency(labeller):
    labeller.urgencies = {"a": Urgency.PENDING_WORKLOAD, "c": Urgency.WORKLOAD_STEP}
    for name in "abc":
        labeller.enqueue(name)
    assert [labeller.runner.step(0)[0].key[1] for _ in range(3)] == ["c", "b", "a"]


def test_a_deferrable_plan_waits_where_the_hooks_say(labeller):
    labeller.deferrable, labeller.deferred_urgency = True, Urgency.PENDING_REASON
    labeller.enqueue("a")
    assert labeller.runner.step(0) == []
    assert labeller.runner.work_queue.has(Urgency.PENDING_REASON)
    assert len(labeller.runner.step(1)) == 1
