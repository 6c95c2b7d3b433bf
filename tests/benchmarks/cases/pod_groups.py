"""One event of one pod, in a group of 200 pods of real size and in a group of 2,000."""

import statistics
from collections import defaultdict
from functools import partial

from pykueue.api.kinds import POD, WORKLOAD
from pykueue.api.objects import merged
from pykueue.api.settings import Settings
from pykueue.api.times import format_time
from tests import builders
from tests.benchmarks.rig import Bench
from tests.benchmarks.turn_timer import longest_turn
from tests.builders import NAMESPACE
from tests.engine.harness import FRAMEWORKS
from tests.integrations.pods import pod_cluster
from tests.integrations.pods.pod_cluster import GROUP, LWS, TOTAL, owned, pod_from
from tests.real_size import real_template

HOST = "kubernetes.io/hostname"
PODS_PER_NODE = 8


class Group(Bench):
    """A pod group. Its subclasses have the pods made by a controller instead."""

    succeeds = True

    def __init__(self, size, topology, template=None):
        self.size, self.template = size, template or real_template("group")
        cluster = [builders.flavor(), builders.cluster_queue(cpu=size), builders.local_queue()]
        if topology:
            levels = {"levels": [{"nodeLabel": HOST}]}
            cluster[0] = builders.flavor(nodeLabels={"pool": "a"}, topologyName="dc")
            cluster.append(builders.obj(builders.KUEUE, "Topology", "dc", spec=levels))
            cluster += map(_node, range(size // PODS_PER_NODE + 1))
        super().__init__(*cluster, frameworks=FRAMEWORKS, pods_ready=Settings().pods_ready)
        self.create_owner()

    def create_owner(self):
        """Create the object that makes the pods."""

    def new_pod(self, index, name):
        marks = {"labels": {GROUP: "team"}, "annotations": {TOTAL: str(self.size)}}
        return merged(merged(pod_cluster.pod(name), self.template), {"metadata": marks})

    def create(self, obj):
        self.seconds(self.reviewed(obj))
        return self.changed(obj, {})

    def reviewed(self, obj):
        result = self.run_webhooks(self.kind_of(obj), obj, None)
        assert not result.faults
        return result.obj

    def life(self, samples):
        """Yield the name of each event, and the new versions of the pods that it is for.

        Of most events, `samples` are for one pod each. Those "of all" bring the other pods
        along. Each must be applied before the next is asked for.
        """
        pods = [self.reviewed(self.new_pod(i, f"web-{i}")) for i in range(self.size)]
        some, last, others = pods[-samples - 1 : -1], pods[-1:], pods[: -samples - 1]

        def each(event, change, which=some):
            return ((event, [change(self.changed(pod, {}))]) for pod in which)

        yield "creation and ungating of all", others
        yield from (("creation", [pod]) for pod in some)
        yield "creation and ungating of all", last
        assert not any(pod.gates for pod in self.engine.store.all(POD))
        yield (
            "binding and readiness of all",
            [self._ready(_bound(self.changed(pod, {}))) for pod in others],
        )
        yield from each("binding", _bound, some + last)
        yield from each("turning ready", self._ready, some + last)
        assert self.count(lambda workload: not workload.is_true("PodsReady")) == 0
        yield from each("idle status update", lambda pod: merged(pod, {"status": {"podIP": "::1"}}))
        yield from each("turning unready", partial(self._ready, status="False"))
        for index, pod in enumerate(some, len(others)):
            yield from each("failure", partial(_ended, "Failed"), [pod])
            yield from each("deletion of a failed pod", self._deleted, [pod])
            name = f"again-{index}" if self.succeeds else f"web-{index}"
            yield "replacement", [self.reviewed(self.new_pod(index, name))]
            assert not self.engine.store.get(POD, (NAMESPACE, name)).gates
        if self.succeeds:
            yield from each("success", partial(_ended, "Succeeded"), others[-samples:])
        yield (
            "eviction of all",
            [self.changed(self.api.all(WORKLOAD)[0], {"spec": {"active": False}})],
        )
        assert self.count(lambda workload: workload.is_true("Evicted")) == 1
        for pod in others[1 : samples + 1]:
            yield from each("deletion of a running pod", self._stopped, [pod])

    def _ready(self, pod, status="True"):
        ready = {"type": "Ready", "status": status, "lastTransitionTime": format_time(self.now)}
        return merged(pod, {"status": {"phase": "Running", "conditions": [ready]}})

    def _deleted(self, pod):
        return merged(pod, {"metadata": {"deletionTimestamp": format_time(self.now)}})

    def _stopped(self, pod):
        return _ended("Failed", self._deleted(pod))


class StatefulSet(Group):
    succeeds = False

    def create_owner(self):
        self.owner = self.create(pod_cluster.statefulset(replicas=self.size, pod=self.template))

    def new_pod(self, index, name):
        labels = {"apps.kubernetes.io/pod-index": str(index)}
        return pod_from(self.owner["spec"]["template"], name, self.owner, labels)


class LeaderWorkerSet(StatefulSet):
    """One group of all the pods. One StatefulSet stands in for those of leaders and workers."""

    def layout(self):
        return 1, self.size

    def create_owner(self):
        replicas, size = self.layout()
        templates = {"leaderWorkerTemplate": {"workerTemplate": self.template}}
        lws = pod_cluster.leaderworkerset(replicas=replicas, size=size)
        lws = self.create(merged(lws, {"spec": templates}))
        template = lws["spec"]["leaderWorkerTemplate"]["workerTemplate"]
        part = pod_cluster.statefulset(
            "web", None, self.size, template, labels={LWS + "name": "llm"}
        )
        self.owner = self.create(owned(part, lws))

    def new_pod(self, index, name):
        group, worker = divmod(index, self.layout()[1])
        labels = {"name": "llm", "group-index": group, "worker-index": worker}
        labels = {LWS + key: str(value) for key, value in labels.items()}
        return pod_from(self.owner["spec"]["template"], name, self.owner, labels)


class LeaderWorkerSetOfPairs(LeaderWorkerSet):
    def layout(self):
        return self.size // 2, 2


class Deployment(StatefulSet):
    def create_owner(self):
        self.owner = self.create(pod_cluster.deployment(replicas=self.size, pod=self.template))

    def new_pod(self, index, name):
        replica_set = {"kind": "ReplicaSet", "metadata": {"name": "web-1", "uid": "web-1"}}
        return pod_from(self.owner["spec"]["template"], name, merged(self.owner, replica_set))


def _node(index):
    ready = [{"type": "Ready", "status": "True"}]
    status = {"allocatable": {"cpu": str(PODS_PER_NODE), "pods": "110"}, "conditions": ready}
    labels = {"pool": "a", HOST: f"n{index}"}
    return builders.obj("v1", "Node", f"n{index}", labels=labels, status=status)


def _bound(pod):
    node = pod["spec"].get("nodeSelector", {}).get(HOST, "n0")
    # The in-memory API server keeps a deleted pod for as long as it has a grace period.
    return merged(pod, {"spec": {"nodeName": node}, "metadata": {"deletionGracePeriodSeconds": 30}})


def _ended(phase, pod):
    status = {"phase": phase, "conditions": []}
    return merged(pod, {"status": status, "metadata": {"deletionGracePeriodSeconds": None}})


def costs(group, samples, measure):
    """Return what `measure` gives for each event of a group's life, for one pod."""
    found = _measured(group, samples, measure)
    return {
        event: sum(each) / group.size if event.endswith("of all") else statistics.median(each)
        for event, each in found.items()
    }


def _measured(group, samples, measure):
    found = defaultdict(list)
    for event, objects in group.life(samples):
        found[event].append(measure(*objects))
    return found


def _case(kind, topology, scale):
    by_size = {}
    for size in (200, 2000):
        group = kind(max(6, int(size * scale) // 2 * 2), topology)
        by_size[size] = costs(group, max(1, group.size // 20 if scale < 1 else 15), group.seconds)
    return {
        f"ms for {event}, in a group of {size:,}": by_size[size][event] * 1e3
        for event in by_size[200]
        for size in by_size
    }


def group_turn(scale):
    """The longest turn in the life of a pod group of 20,000 with a topology, and at a restart."""
    group = Group(max(6, int(20_000 * scale)), topology=True)
    found = _measured(group, 1, lambda *objects: longest_turn(lambda: group.seconds(*objects)))
    figures = {event: max(each) for event, each in found.items()}
    old_engine = group.engine  # Freeing it is no part of a start.
    figures["a restart"] = longest_turn(lambda: (group.restart(), group.seconds()))
    assert group.engine is not old_engine
    return {f"ms for {event}": ms for event, ms in figures.items()}


KINDS = {
    "pod_group": Group,
    "statefulset": StatefulSet,
    "lws": LeaderWorkerSet,
    "lws_pairs": LeaderWorkerSetOfPairs,
    "deployment": Deployment,
}
CASES = {
    name + suffix: partial(_case, kind, topology)
    for name, kind in KINDS.items()
    for suffix, topology in (("", False), ("_tas", True))
} | {"group_turn": group_turn}
