"""Draws the steps of a history from a seed.

Each history has only a few kinds of work, of edit and of fault, so that those meet often.
"""

import os
import random

from tests.simulator import raw
from tests.simulator.steps import step
from tests.simulator.verbs.faults import BUGS, FATES
from tests.simulator.verbs.users import KINDS, objects_of, sort_of


def on(name):
    """Steps that the product does not survive yet are drawn only if SIMULATE names them."""
    return name in os.environ.get("SIMULATE", "").split(",")


_JOBS = {"job": 4, "torch": 2, "jobs": 3 * on("jobs")}
_SORTS = _JOBS | {"set": 4, "lws": 2, "deploy": 1, "pod": 1, "group": 3, "bare": 1}
_CONTROLLERS = {
    "job": ["job-controller"],
    "torch": ["pytorch-operator"],
    "jobs": ["job-controller", "jobset-controller"],
    "set": ["statefulset-controller"],
    "lws": ["statefulset-controller", "lws-controller"],
    "deploy": ["deployment-controller"],
    "bare": ["workload-owner"],
}
_GATES = (
    "TASFailedNodeReplacementFailFast",
    "TASReplaceNodeOnPodTermination",
    "WorkloadIdentifierAnnotations",
    "ReclaimablePods",
)
_FLAVORS = ("fixed", "spot", "spot,fixed", "arm,fixed", "racks", "racks", "racks,fixed")
_HOSTS = ("racks-a-0", "racks-a-1", "racks-b-0")
_SCALED = ("job", "torch", "set", "lws", "deploy")
_POLICIES = ("Background", "Background", "Foreground", "Orphan")


class Chance:
    def __init__(self, seed):
        self._random = random.Random(seed)
        self._pick = pick = self._random.choice
        self._sorts = self._random.choices(list(_SORTS), list(_SORTS.values()), k=pick([1, 2]))
        self._works = [f"{pick(self._sorts)}{number}" for number in range(pick([2, 2, 3]))]
        self._is_crowded = self._random.random() < 0.25  # for quota, with work that is cheap to run
        if self._is_crowded:
            self._sorts = [self._sorts[0], "bare"]
            self._works = [f"{self._sorts[0]}0", *(f"bare{number}" for number in range(1, 7))]
        self._has_two_namespaces = self._random.random() < 0.35
        if self._has_two_namespaces:  # in which the same names are used
            self._works[-1] = raw.qualified(raw.OTHER_NAMESPACE, pick(self._works[:-1]))
        self._flavors = pick(_FLAVORS)
        self._has_racks = "racks" in self._flavors
        self._has_gpus = self._random.random() < 0.35
        if self._has_gpus and not self._has_racks:
            self._flavors += pick(["", "+gpus"])
        self._queues = ["q0", "q1"][: pick([1, 2])]
        self._cohorts = pick([[], ["c"], ["c"], ["c", "d"]]) if len(self._queues) > 1 else []
        if self._is_crowded:
            self._queues, self._cohorts = ["q0", "q1", "q2"], pick([["c"], ["c", "d"]])
        self._check = self._maybe(0.25, pick(["patching", "applying"]))
        self._edits = self._some(self._possible_edits(), 0.45)
        self._faults = self._some(self._possible_faults(), 0.6)
        self._kinds = sorted({"Workload", "Pod", *(KINDS[sort] for sort in self._sorts)})
        self._kinds += ["StatefulSet"] * ("lws" in self._sorts) + ["Job"] * ("jobs" in self._sorts)
        self._weak_spots = [self._actor(), pick(["watch:Pod", "requests:Pod", "requests:Workload"])]
        self._edited = self._works[0]  # edits tend to pile up on one piece of work
        self._set_up = []
        self._ending = []  # steps that end a fault, or undo an edit

    def _maybe(self, chance, value):
        return value if self._random.random() < chance else None

    def _some(self, choices, share):
        return self._random.sample(choices, max(2, round(len(choices) * share)))

    def settings(self):
        return step(
            "settings",
            ready=self._maybe(0.45, self._pick(["default", "default", "wait", "wait", "block"])),
            fair=self._maybe(0.3 * bool(self._cohorts), "on"),
            usage=self._maybe(0.04, "on"),
            retain=self._maybe(0.15, 20),
            room=self._maybe(0.2, self._pick([1, 2, 3])),
            without=self._maybe(0.2, self._pick(_GATES)),
        )

    def set_up(self):
        steps = self._set_up
        for flavor in self._flavors.replace("+", ",").split(","):
            steps.append(step("flavor", flavor))
            if flavor == "racks":
                steps += [step("topology"), *(self._node(host) for host in _HOSTS)]
            elif not flavor.endswith("gpus"):
                steps.append(step("node", flavor))
        steps += [step("priority-class", "low", 0), step("priority-class", "high", 10)]
        steps += [step("admission-check", self._check)] if self._check else []
        steps += [self._cohort()] if len(self._cohorts) > 1 else []
        for queue in self._queues:
            steps += [self._queue(queue), step("local-queue", queue)]
            if self._has_two_namespaces:
                twin = raw.qualified(raw.OTHER_NAMESPACE, queue)
                steps.append(step("local-queue", twin, self._pick(self._queues)))
        return steps

    def next_steps(self, world):
        luck = self._random.random()
        if luck < 0.05 or (self._is_crowded and luck > 0.95):
            absent = [work for work in self._works if not objects_of(world, work)]
            return self._ambushed([self._submit(self._pick(absent))] if absent else [])
        if luck < 0.13:
            self._edited = self._pick([self._edited, self._pick(self._works)])
            return self._ambushed(self._pick(self._edits)(self._edited) or [])
        if luck < 0.18:
            return self._pick(self._faults)()
        if luck < 0.18 + 0.025 * min(len(self._ending), 5):
            return [self._ending.pop(self._random.randrange(len(self._ending)))]
        if luck < 0.55:
            return [step("nudge", self._pick(sorted(world.stalled) or [self._actor()]))]
        if luck < 0.57:
            return [step("wait", self._pick([1, 1, 3, 20, 35, 65]))]
        return [step("run")]

    def _ambushed(self, steps):
        """Often a fault strikes while the manager is still reacting."""
        if not steps or self._random.random() < 0.5:
            return steps
        return [*steps, *[step("run")] * self._random.randrange(4), *self._pick(self._faults)()]

    def _for_a_while(self, first, undoing):
        if self._random.random() < 0.9:
            self._ending.append(undoing)
        return [first]

    # The cluster

    def _node(self, host):
        return step("node", host, self._pick([2, 2, 3, 4]))

    def _cohort(self):
        pick = self._pick
        limits = {"borrow": pick([None, 0, 2]), "lend": pick([None, None, 1])}
        gpus = self._maybe(self._has_gpus, 1)
        return step("cohort", "d", self._flavors, cpu=pick([1, 2]), parent="c", gpus=gpus, **limits)

    def _queue(self, name):
        pick, cpu = self._pick, self._pick([1, 2, 3] if self._is_crowded else [2, 3, 4, 4, 6])
        policy = {"within": pick([None, "LowerPriority", "LowerOrNewerEqualPriority"])}
        if self._cohorts:
            reclaim = pick([None, "Any", "Any", "LowerPriority"])
            policy |= {"cohort": pick(self._cohorts), "reclaim": reclaim}
            policy |= {"borrow": self._maybe(0.3, 1), "lend": self._maybe(0.3, pick([0, 1, 2]))}
            policy["displace"] = reclaim and self._maybe(0.3, "LowerPriority")
        policy |= {"order": self._maybe(0.15, "StrictFIFO"), "check": self._check}
        policy["gpus"] = self._maybe(0.95 * self._has_gpus, pick([2, 2, 3, 4]))
        return step("cluster-queue", name, self._flavors, cpu, **policy)

    def _submit(self, work):
        pick, sort = self._pick, sort_of(work)
        pods = 2 if sort == "group" else pick([1, 2] if sort in ("torch", "lws") else [1, 2, 2, 3])
        options = {
            "priority": pick([None, "low", "high"]),
            "gpus": self._maybe(0.7 * self._has_gpus, 1),
            "limit": self._maybe(0.15, 40),
            "place": self._maybe(0.7 * self._has_racks, pick(["required", "preferred"])),
        }
        if sort in _JOBS and on("silent"):
            options["operator"] = self._maybe(
                0.06, pick(["rejects", "foreign"][: 1 + (sort != "torch")])
            )
        if sort == "jobs":
            options["restarts"] = pick([None, 1, 2])
        elif sort == "job":
            options["completions"] = pick([pods, pods, 4])
            options["prebuilt"] = self._maybe(0.1, "on")
            options["least"] = self._maybe(0.3 * (pods > 1), 1)
        elif sort == "set":
            options["start"] = self._maybe(0.3, "OrderedReady")
        elif sort == "lws":
            options["leader"] = self._maybe(0.5, "own")
            options["restart"] = self._maybe(0.5, "RecreateGroupOnPodRestart")
        return step("submit", work, pick(self._queues), pods=pods, cpu=pick([1, 1, 2]), **options)

    # Edits

    def _possible_edits(self):
        edits = [self._deactivate, self._deactivate, self._delete, self._delete_pod, self._end_pod]
        edits += [self._scale, self._scale, self._edit, self._relabel, self._pause, self._override]
        edits += [self._drop_workload, self._reconfigure, self._stop_queue, self._recreate]
        edits += [self._fail_probe, self._restore]
        edits += [self._trouble_node] * 3 * self._has_racks + [self._lose_node]
        return edits + [self._verdict] * 3 * bool(self._check)

    def _index(self):
        return self._random.randrange(4)

    def _deactivate(self, work):
        return self._for_a_while(step("deactivate", work, self._index()), step("reactivate", work))

    def _delete(self, work):
        return [step("delete", work, self._pick(_POLICIES))]

    def _delete_pod(self, work):
        how = self._pick(["Background", "Background", "Force"])
        return self._replaced(work, step("delete-pod", work, self._index(), how))

    def _end_pod(self, work):
        phase = self._pick(["Succeeded", "Succeeded", "Failed"])
        return self._replaced(work, step("end-pod", work, phase, self._index()))

    def _fail_probe(self, work):
        index = self._index()
        failing, passing = (step("probe-pod", work, state, index) for state in ("fails", "passes"))
        return self._for_a_while(failing, passing)

    def _replaced(self, work, loss):
        if sort_of(work) != "group":
            return [loss]
        options = self._submit(work).options | {"first": self._random.randrange(2, 9), "only": 1}
        return self._for_a_while(loss, step("submit", work, self._pick(self._queues), **options))

    def _scale(self, work):
        most = {"lws": 2, "torch": 2}.get(sort_of(work), 4)
        least = sort_of(work) in ("job", "torch")
        count = self._random.randint(least, most)
        return sort_of(work) in _SCALED and [step("scale", work, count)]

    def _edit(self, work):
        change = self._pick([{"cpu": 1}, {"cpu": 2}, {"image": 2}, {"tolerate": "gpu"}])
        return sort_of(work) in _SCALED and [step("edit", work, **change)]

    def _relabel(self, work):
        choices = [("queue-name", queue) for queue in self._queues]
        choices += [("priority-class", "high"), ("max-exec-time-seconds", 30)]
        return [step("relabel", work, *self._pick(choices))]

    def _pause(self, work):
        pausable = sort_of(work) != "bare"
        return pausable and self._for_a_while(step("pause", work), step("pause", work, "off"))

    def _override(self, work):
        if sort_of(work) in _JOBS:
            return [step("suspend", work, self._pick(["on", "off"]))]
        return [step("ungate-pod", work, self._index())]

    def _drop_workload(self, work):
        how = self._pick(["Background", "Force", None])
        if how is None:
            copies = sort_of(work) in _JOBS and self._maybe(0.6, True)
            return [step("copy-workload" if copies else "finish-workload", work, self._index())]
        return [step("delete-workload", work, self._index(), how)]

    def _restore(self, work):
        """Often of work that has just been deactivated."""
        before = [step("deactivate", work), step("run", 8)] if self._pick([False, True]) else []
        kinds = dict.fromkeys([KINDS[sort_of(work)], "Workload", "Pod"])
        restores = [step("restore", work, kind) for kind in kinds]
        self._random.shuffle(restores)
        at_once = self._random.randint(0, len(restores))
        self._ending += restores[at_once:]
        loss = self._pick([step("lose", work), step("delete", work)])
        pause = step("run", self._pick([0, 2, 8]))
        return [*before, step("back-up", work), loss, pause, *restores[:at_once]]

    def _verdict(self, work):
        state = self._pick(["Retry", "Retry", "Rejected"])
        verdict = step("verdict", work, state, self._index(), delay=self._maybe(0.3, 10))
        return self._for_a_while(verdict, step("reactivate", work))

    def _reconfigure(self, _):
        choices = [self._queue(queue) for queue in self._queues * 2]
        choices += [step("priority-class", "low", self._pick([0, 20]))]
        return [self._pick(choices + [self._cohort()] * (len(self._cohorts) > 1))]

    def _stop_queue(self, work):
        name = self._pick(self._queues)
        local = raw.qualified(raw.split(work)[0], name)
        queue = self._pick([("ClusterQueue", name), ("LocalQueue", local)])
        stop = step("stop-policy", *queue, self._pick(["Hold", "HoldAndDrain"]))
        return self._for_a_while(stop, step("stop-policy", *queue, "None"))

    def _recreate(self, _):
        kinds = {"flavor": "ResourceFlavor", "topology": "Topology", "cohort": "Cohort"}
        kinds |= {"cluster-queue": "ClusterQueue", "local-queue": "LocalQueue"}
        kinds |= {"admission-check": "AdmissionCheck"}
        making = self._pick([each for each in self._set_up if each.verb in kinds])
        name, how = (making.arguments or ["site"])[0], self._pick(["Background", "Force"])
        return self._for_a_while(step("remove", kinds[making.verb], name, how), making)

    def _lose_node(self, _):
        host = self._pick([each.arguments[0] for each in self._set_up if each.verb == "node"])
        return self._for_a_while(
            step("node-ready", host, "False"), step("node-ready", host, "True")
        )

    def _trouble_node(self, _):
        host = self._pick(_HOSTS)
        troubles = [
            (step("remove", "Node", host), self._node(host)),
            (step("cordon", host), step("cordon", host, "off")),
            (step("squat", host, 1), step("remove", "Pod", f"squatter-{host}")),
        ]
        return self._for_a_while(*self._pick(troubles))

    # Faults

    def _possible_faults(self):
        faults = [self._stall, self._stall, self._stall, self._sabotage, self._sabotage]
        faults += [self._silence] * (on("silent") and not _JOBS.keys().isdisjoint(self._sorts))
        return [*faults, self._relist, self._restart, self._outage, self._bug]

    def _watched_kind(self):
        others = ["ClusterQueue", "LocalQueue", "ResourceFlavor", "Node", "Topology", "Cohort"]
        return self._pick(self._kinds if self._random.random() < 0.85 else others)

    def _actor(self):
        controllers = [name for sort in self._sorts for name in _CONTROLLERS.get(sort, ())]
        controllers += ["kubelet", "garbage-collector", "manager"]
        controllers += ["check-controller"] * bool(self._check)
        role = self._pick(["watch", "watch", "requests", "answers", None, None])
        kind = self._watched_kind() if role == "watch" else self._pick(self._kinds)
        return f"{role}:{kind}" if role else self._pick(controllers)

    def _stall(self):
        actor = self._pick([*self._weak_spots, self._actor()])
        self._ending.append(step("resume", actor))
        return [step("stall", actor)]

    def _silence(self):
        operators = [name for sort in self._sorts if sort in _JOBS for name in _CONTROLLERS[sort]]
        operator = self._pick(operators)
        return self._for_a_while(step("silence", operator), step("silence", operator, "off"))

    def _sabotage(self):
        fates = ["ok"] * self._pick([0, 0, 1, 2]) + self._random.choices(
            FATES, k=self._pick([1, 2])
        )
        self._ending += [step("land")] * ("late" in fates or "expired" in fates)
        return [step("sabotage", self._pick([*self._kinds * 2, "Workload", "Event"]), *fates)]

    def _bug(self):
        return [step("bug", *self._random.choices(BUGS, k=self._pick([1, 2])))]

    def _relist(self):
        kind = self._watched_kind()
        self._ending += [step("relist", kind), step("resume", f"watch:{kind}")]
        return [step("stall", f"watch:{kind}")]

    def _restart(self):
        return [step(self._pick(["crash", "failover", "failover"]))]

    def _outage(self):
        return self._for_a_while(step("webhooks", "off"), step("webhooks", "on"))
