"""Draw faults: stalled actors, failed requests, lost events, restarts and exceptions."""

from tests.simulator import devices
from tests.simulator.generator.cluster_setup import JOBS
from tests.simulator.steps import step
from tests.simulator.verbs.faults import BUGS, FATES

_CONTROLLERS = {
    "job": ["job-controller"],
    "elastic": ["job-controller"],
    "torch": ["pytorch-operator"],
    "jobs": ["job-controller", "jobset-controller"],
    "set": ["statefulset-controller"],
    "lws": ["statefulset-controller", "lws-controller"],
    "deploy": ["deployment-controller"],
    "bare": ["workload-owner"],
}


class Faults:
    def __init__(self, setup):
        self._setup, self._pick = setup, setup.pick
        self._for_a_while = setup.for_a_while
        self._often_stalled = [
            self.actor(),
            self._pick(["watch:Pod", "requests:Pod", "requests:Workload"]),
        ]

    def possible(self):
        faults = [self._stall, self._stall, self._stall, self._sabotage, self._sabotage]
        if any(sort in JOBS for sort in self._setup.sorts):
            faults.append(self._take_operator_down)
        return [*faults, self._relist, self._restart, self._outage, self._bug]

    def _watched_kind(self):
        others = ["ClusterQueue", "LocalQueue", "ResourceFlavor", "Node", "Topology", "Cohort"]
        if self._setup.provisions:
            others += ["AdmissionCheck", "ProvisioningRequestConfig"] * 2
        if self._setup.has_devices and self._setup.random.random() < 0.3:
            return self._pick([*devices.KINDS, "ResourceClaimTemplate"])
        return self._pick(self._setup.kinds if self._setup.random.random() < 0.85 else others)

    def actor(self):
        controllers = [name for sort in self._setup.sorts for name in _CONTROLLERS.get(sort, ())]
        controllers += ["kubelet", "garbage-collector", "manager", "scheduler"]
        if self._setup.check:
            controllers.append("check-controller")
        controllers += ["cluster-autoscaler"] if self._setup.provisions else []
        controllers += ["claim-controller"] if self._setup.has_devices else []
        role = self._pick(["watch", "watch", "requests", "answers", None, None])
        kind = self._watched_kind() if role == "watch" else self._pick(self._setup.kinds)
        return f"{role}:{kind}" if role else self._pick(controllers)

    def _stall(self):
        actor = self._pick([*self._often_stalled, self.actor()])
        self._setup.undo_steps.append(step("resume", actor))
        return [step("stall", actor)]

    def _take_operator_down(self):
        operators = [
            name for sort in self._setup.sorts if sort in JOBS for name in _CONTROLLERS[sort]
        ]
        operator = self._pick(operators)
        return self._for_a_while(step("silence", operator), step("silence", operator, "off"))

    def _sabotage(self):
        fates = ["ok"] * self._pick([0, 0, 1, 2]) + self._setup.random.choices(
            FATES, k=self._pick([1, 2])
        )
        if "late" in fates or "expired" in fates:
            self._setup.undo_steps.append(step("land"))
        return [step("sabotage", self._pick([*self._setup.kinds * 2, "Workload", "Event"]), *fates)]

    def _bug(self):
        return [step("bug", *self._setup.random.choices(BUGS, k=self._pick([1, 2])))]

    def _relist(self):
        kind = self._watched_kind()
        self._setup.undo_steps += [step("relist", kind), step("resume", f"watch:{kind}")]
        return [step("stall", f"watch:{kind}")]

    def _restart(self):
        return [step(self._pick(["crash", "failover", "failover"]))]

    def _outage(self):
        return self._for_a_while(step("webhooks", "off"), step("webhooks", "on"))
