"""What goes wrong."""

from tests.simulator.chance.scene import JOBS
from tests.simulator.steps import step
from tests.simulator.verbs.faults import BUGS, FATES

_CONTROLLERS = {
    "job": ["job-controller"],
    "torch": ["pytorch-operator"],
    "jobs": ["job-controller", "jobset-controller"],
    "set": ["statefulset-controller"],
    "lws": ["statefulset-controller", "lws-controller"],
    "deploy": ["deployment-controller"],
    "bare": ["workload-owner"],
}


class Faults:
    def __init__(self, scene):
        self._scene, self._pick = scene, scene.pick
        self._for_a_while = scene.for_a_while
        self._weak_spots = [
            self.actor(),
            self._pick(["watch:Pod", "requests:Pod", "requests:Workload"]),
        ]

    def possible(self):
        faults = [self._stall, self._stall, self._stall, self._sabotage, self._sabotage]
        faults += [self._silence] * (not JOBS.keys().isdisjoint(self._scene.sorts))
        return [*faults, self._relist, self._restart, self._outage, self._bug]

    def _watched_kind(self):
        others = ["ClusterQueue", "LocalQueue", "ResourceFlavor", "Node", "Topology", "Cohort"]
        return self._pick(self._scene.kinds if self._scene.random.random() < 0.85 else others)

    def actor(self):
        controllers = [name for sort in self._scene.sorts for name in _CONTROLLERS.get(sort, ())]
        controllers += ["kubelet", "garbage-collector", "manager"]
        controllers += ["check-controller"] * bool(self._scene.check)
        role = self._pick(["watch", "watch", "requests", "answers", None, None])
        kind = self._watched_kind() if role == "watch" else self._pick(self._scene.kinds)
        return f"{role}:{kind}" if role else self._pick(controllers)

    def _stall(self):
        actor = self._pick([*self._weak_spots, self.actor()])
        self._scene.ending.append(step("resume", actor))
        return [step("stall", actor)]

    def _silence(self):
        operators = [
            name for sort in self._scene.sorts if sort in JOBS for name in _CONTROLLERS[sort]
        ]
        operator = self._pick(operators)
        return self._for_a_while(step("silence", operator), step("silence", operator, "off"))

    def _sabotage(self):
        fates = ["ok"] * self._pick([0, 0, 1, 2]) + self._scene.random.choices(
            FATES, k=self._pick([1, 2])
        )
        self._scene.ending += [step("land")] * ("late" in fates or "expired" in fates)
        return [step("sabotage", self._pick([*self._scene.kinds * 2, "Workload", "Event"]), *fates)]

    def _bug(self):
        return [step("bug", *self._scene.random.choices(BUGS, k=self._pick([1, 2])))]

    def _relist(self):
        kind = self._watched_kind()
        self._scene.ending += [step("relist", kind), step("resume", f"watch:{kind}")]
        return [step("stall", f"watch:{kind}")]

    def _restart(self):
        return [step(self._pick(["crash", "failover", "failover"]))]

    def _outage(self):
        return self._for_a_while(step("webhooks", "off"), step("webhooks", "on"))
