"""Draw the cluster of one history, and the work that is submitted to it."""

import random

from tests.simulator import raw
from tests.simulator.generator import contention, devices, elastic, protection, provisioning
from tests.simulator.steps import step
from tests.simulator.verbs.users import KINDS, sort_of

JOBS = ("job", "torch", "jobs", elastic.SORT)
_SORTS = {"job": 4, "torch": 2, "jobs": 3}
_SORTS |= {"set": 4, "lws": 2, "deploy": 1, "pod": 1, "group": 3, "bare": 1}
_GATES = (
    "TASFailedNodeReplacementFailFast",
    "TASReplaceNodeOnPodTermination",
    "WorkloadIdentifierAnnotations",
    "ReclaimablePods",
)
_FLAVORS = ("fixed", "spot", "spot,fixed", "arm,fixed", "racks", "racks", "racks,fixed")
HOSTS = ("racks-a-0", "racks-a-1", "racks-b-0")


class ClusterSetup:
    """The queues, flavors and names of work in one history, and its source of randomness."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.pick = pick = self.random.choice
        self.sorts = self.random.choices(list(_SORTS), list(_SORTS.values()), k=pick([1, 2]))
        self.works = [f"{pick(self.sorts)}{number}" for number in range(pick([2, 2, 3]))]
        self.is_crowded = self.random.random() < 0.25  # for quota, with work that is cheap to run
        if self.is_crowded:
            self.sorts = [self.sorts[0], "bare"]
            self.works = [f"{self.sorts[0]}0", *(f"bare{number}" for number in range(1, 7))]
        self.protects = seed % 4 == 1  # it has min-run-times and a non-preemptible class
        if self.protects:
            self.sorts, self.is_crowded = [self.sorts[0], "job", "bare"], True
            self.works = [f"{pick([*self.sorts, 'bare'])}{number}" for number in range(7)]
        self.reserves = seed % 4 == 3  # its queues have `pykueue/reserve-after`
        self.is_calm = seed % 8 == 7  # it reserves too, but is short and has no faults
        if self.reserves:
            self.sorts = [self.sorts[0], "job", "bare"]
            self.works = [f"{pick([*self.sorts, 'bare'])}{number}" for number in range(8)]
        if self.is_calm:
            self.works = [self.works[0], *(f"bare{number}" for number in range(1, 10))]
        self.resizes = seed % 7 == 5  # it has elastic Jobs
        if self.resizes:
            count = pick([1, 1, 2])
            self.works[:count] = [f"{elastic.SORT}{number}" for number in range(count)]
            self.sorts = sorted({*map(sort_of, self.works)})
        self._has_two_namespaces = self.random.random() < 0.35
        if self._has_two_namespaces:  # in which the same names are used
            self.works[-1] = raw.qualified(raw.OTHER_NAMESPACE, pick(self.works[:-1]))
        self.provisions = seed % 5 == 2  # its queues have the ProvisioningRequest check
        self.has_devices = seed % 5 == 4 or seed % 25 == 2  # its GPUs come by ResourceClaims
        # The checks of reservations try every placement, which new nodes would make too slow.
        self._flavors = pick(_FLAVORS[:4] if self.provisions and self.reserves else _FLAVORS)
        self.has_racks = "racks" in self._flavors
        self.has_gpus = self.random.random() < 0.35 or self.has_devices
        # Where the devices are, with None for all nodes. The checks of reservations count only CPU.
        is_local = self.has_devices and self.has_racks and not self.reserves
        self.device_hosts = HOSTS if is_local and self.maybe(0.6, True) else (None,)
        if self.has_gpus and not self.has_racks:
            self._flavors += pick(
                ["", "+gpus", "+spot-gpus,gpus"][: 2 if "arm" in self._flavors else 3]
            )
        self.queues = ["q0", "q1"][: pick([1, 2])]
        self.cohorts = pick([[], ["c"], ["c"], ["c", "d"]]) if len(self.queues) > 1 else []
        if self.is_crowded:
            self.queues, self.cohorts = ["q0", "q1", "q2"], pick([["c"], ["c", "d"]])
        if self.reserves:
            self.queues = ["q0", "q1", "q2"][: pick([1, 2, 2, 3])]
            self.cohorts = pick([[], ["c"], ["c"], ["c", "d"]]) if len(self.queues) > 1 else []
        self.check = self.maybe(0.1 if self.reserves else 0.25, pick(["patching", "applying"]))
        self.kinds = sorted({"Workload", "Pod", *(KINDS[sort] for sort in self.sorts)})
        if "lws" in self.sorts:
            self.kinds.append("StatefulSet")
        if "jobs" in self.sorts:
            self.kinds.append("Job")
        self.kinds += provisioning.KINDS if self.provisions else ()
        self.first_steps = self._draw_first_steps()
        self.undo_steps = []  # steps that end a fault, or undo an edit

    def maybe(self, probability, value):
        return value if self.random.random() < probability else None

    def for_a_while(self, first, undoing):
        """Return the step `first`, and usually plan for `undoing` to be played later."""
        if self.random.random() < 0.9:
            self.undo_steps.append(undoing)
        return [first]

    def settings(self):
        crd = self.provisions and self.maybe(0.15, "late")
        self.undo_steps += [step("install-crd")] if crd else []
        gate = self.provisions and self.maybe(0.25, provisioning.GATE)
        return step(
            "settings",
            ready=self.maybe(0.45, self.pick(["default", "default", "wait", "wait", "block"])),
            fair=self.maybe(0.3 if self.cohorts else 0, "on"),
            usage=self.maybe(0.04, "on"),
            retain=self.maybe(0.15, 20),
            room=self.maybe(0.2, self.pick([1, 2, 3])),
            without=gate or self.maybe(0.2, self.pick(_GATES)),
            crd=crd or None,
            devices="on" if self.has_devices else None,
        )

    def _draw_first_steps(self):
        steps = []
        for flavor in self._flavors.replace("+", ",").split(","):
            steps.append(step("flavor", flavor))
            if flavor == "racks":
                steps += [step("topology"), *(self.node(host) for host in HOSTS)]
            elif not flavor.endswith("gpus"):
                steps.append(step("node", flavor))
        steps += [step("priority-class", "low", 0), step("priority-class", "high", 10)]
        steps += [protection.priority_class(self)] if self.protects else []
        steps += [step("admission-check", self.check)] if self.check else []
        steps += provisioning.first_steps(self) if self.provisions else []
        steps += devices.first_steps(self) if self.has_devices else []
        steps += [self.cohort()] if len(self.cohorts) > 1 else []
        for queue in self.queues:
            steps += [self.queue(queue), step("local-queue", queue)]
            if self._has_two_namespaces:
                same_name = raw.qualified(raw.OTHER_NAMESPACE, queue)
                steps.append(step("local-queue", same_name, self.pick(self.queues)))
        if self.random.random() < 0.3:
            steps.append(step("local-queue", "default", "q0"))
        if self.random.random() < 0.12:
            steps.append(step("sidecars"))
        return steps

    def node(self, host):
        return step("node", host, self.pick([2, 2, 3, 4]))

    def cohort(self):
        pick = self.pick
        limits = {"borrow": pick([None, 0, 2]), "lend": pick([None, None, 1])}
        gpus = self.maybe(1 if self.has_gpus else 0, 1)
        return step("cohort", "d", self._flavors, cpu=pick([1, 2]), parent="c", gpus=gpus, **limits)

    def queue(self, name):
        pick, cpu = self.pick, self.pick([1, 2, 3] if self.is_crowded else [2, 3, 4, 4, 6])
        policy = {"within": pick([None, "LowerPriority", "LowerOrNewerEqualPriority"])}
        if self.cohorts:
            reclaim = pick([None, "Any", "Any", "LowerPriority"])
            policy |= {"cohort": pick(self.cohorts), "reclaim": reclaim}
            policy |= {"borrow": self.maybe(0.3, 1), "lend": self.maybe(0.3, pick([0, 1, 2]))}
            policy["displace"] = reclaim and self.maybe(0.3, "LowerPriority")
        policy |= {"order": self.maybe(0.15, "StrictFIFO"), "check": self._checks()}
        policy["gpus"] = self.maybe(0.95 if self.has_gpus else 0, pick([2, 2, 3, 4]))
        if self.has_devices and policy["gpus"]:
            policy["gpus"] += pick([0, 2, 4])
        if self.reserves:
            cpu = pick([2, 3, 4] if self.cohorts else [4, 6, 8])
            policy |= contention.queue_options(self)
        if self.resizes:
            cpu += pick([0, 1, 2])
        if self.protects:
            policy |= protection.queue_options(self)
        return step("cluster-queue", name, self._flavors, cpu, **policy)

    def _checks(self):
        if not self.provisions or self.random.random() < 0.08:
            return self.check
        # The checks of reservations take each of a queue's checks to apply to all its flavors.
        flavors = self._flavors.partition("+")[0].split(",")
        only = self.maybe(0 if self.reserves else 0.15, f"@{self.pick(flavors)}")
        return ",".join(filter(None, [raw.CAPACITY + (only or ""), self.check]))

    def submit(self, work):
        pick, sort = self.pick, sort_of(work)
        pods = 2 if sort == "group" else pick([1, 2] if sort in ("torch", "lws") else [1, 2, 2, 3])
        options = {
            "priority": pick([None, "low", "high"]),
            "gpus": self.maybe(0.7 if self.has_gpus else 0, 1),
            "limit": self.maybe(0.15, 40),
            "place": self.maybe(0.7 if self.has_racks else 0, pick(["required", "preferred"])),
        }
        if self.reserves:
            options |= contention.work_options(self)
            pods = pick([1, 1, 1, 2, 3, 4]) if sort in ("job", "bare") else pods
        if self.protects:
            options |= protection.work_options(self)
        if self.has_devices:
            options |= devices.work_options(self)
        if sort in JOBS:
            options["operator"] = self.maybe(
                0.06, pick(["rejects"] if sort == "torch" else ["rejects", "foreign"])
            )
        if sort == "jobs":
            options["restarts"] = pick([None, 1, 2])
        elif sort == "job":
            options["completions"] = pick([pods, pods, 4])
            options["prebuilt"] = self.maybe(0.1, "on")
            options["least"] = self.maybe(0.3 if pods > 1 else 0, 1)
        elif sort == elastic.SORT:
            options |= elastic.work_options(self)
        elif sort == "set":
            options["start"] = self.maybe(0.3, "OrderedReady")
        elif sort == "lws":
            options["leader"] = self.maybe(0.5, "own")
            options["restart"] = self.maybe(0.5, "RecreateGroupOnPodRestart")
        queue, sizes = pick(self.queues), [1] * 6 + [2] if sort == elastic.SORT else [1, 1, 2]
        return step("submit", work, queue, pods=pods, cpu=pick(sizes), **options)
