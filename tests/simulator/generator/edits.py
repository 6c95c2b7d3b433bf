"""Draw what users, admins and the cluster do to a piece of work, or to the queues around it."""

from tests.simulator import raw
from tests.simulator.generator.cluster_setup import HOSTS, JOBS
from tests.simulator.steps import step
from tests.simulator.verbs.users import KINDS, sort_of

_SCALED = ("job", "elastic", "torch", "set", "lws", "deploy")
_POLICIES = ("Background", "Background", "Foreground", "Orphan")


class Edits:
    def __init__(self, setup):
        self._setup, self._pick, self._maybe = setup, setup.pick, setup.maybe
        self._for_a_while = setup.for_a_while

    def possible(self):
        """Return the functions that draw an edit. One that is listed twice is twice as likely."""
        edits = [self._deactivate, self._deactivate, self._delete, self._delete_pod, self._end_pod]
        edits += [self._scale, self._scale, self._edit, self._relabel, self._pause, self._override]
        edits += [self._drop_workload, self._reconfigure, self._stop_queue, self._recreate]
        edits += [self._fail_probe, self._restore, self._end_two_pods]
        if self._setup.has_racks:
            edits += [self._disturb_node] * 3
        edits += [self._lose_node, self._reapply, self._autoscale]
        edits += [self._extend, self._extend, self._run_out_of_time, self._run_out_of_time]
        edits += [self._edit_default_limit, self._edit_default_limit]
        if self._setup.check:
            edits += [self._answer_check] * 3
        return edits

    def _index(self):
        return self._setup.random.randrange(4)

    def _deactivate(self, work):
        return self._for_a_while(step("deactivate", work, self._index()), step("reactivate", work))

    def _with_time_limit(self, work):
        """Submit the work with a limit of 40 s, unless it exists, and let it start."""
        options = self._setup.submit(work).options | {"limit": 40}
        return [step("submit", work, self._pick(self._setup.queues), **options), step("run", 8)]

    def _extend(self, work):
        """The owner raises the time limit, often just before it runs out."""
        before, after = step("wait", self._pick([1, 20, 35])), step("wait", self._pick([1, 10]))
        by = self._pick(["extend", "extend", "extend-workloads"])
        return [*self._with_time_limit(work), before, step(by, work, self._pick([5, 30])), after]

    def _edit_default_limit(self, work):
        """An admin edits the default time limit, often at once before or after work comes."""
        submit = self._setup.submit(work)
        edit = step("default-limit", submit.arguments[1], self._pick([None, 20, 40, 40, 60]))
        steps = [edit, submit, step("run", self._pick([1, 2, 8]))]
        self._setup.random.shuffle(steps)
        return [*steps, *([step("extend", work, 30)] if self._maybe(0.3, True) else [])]

    def _run_out_of_time(self, work):
        """Work with a limit runs until it is stopped, and its owner resumes it now or later.

        Sometimes an admin deactivates it too, at any point of the stop or of the resumption.
        """
        steps = [step("wait", 45), step("run", self._pick([1, 2, 8])), step("wait", 35)]
        steps += [step("run", 8), step("resume-work", work), step("run", self._pick([1, 8]))]
        if self._maybe(0.4, True):
            steps.insert(self._setup.random.randint(1, len(steps)), step("deactivate", work))
        self._setup.undo_steps.append(step("resume-work", work))
        return [*self._with_time_limit(work), *steps]

    def _delete(self, work):
        return [step("delete", work, self._pick(_POLICIES))]

    def _delete_pod(self, work):
        how = self._pick(["Background", "Background", "Force"])
        return self._replaced(work, step("delete-pod", work, self._index(), how))

    def _end_pod(self, work):
        phase = self._pick(["Succeeded", "Succeeded", "Failed"])
        return self._replaced(work, step("end-pod", work, phase, self._index()))

    def _end_two_pods(self, work):
        """One pod succeeds and releases its quota, and then another fails."""
        first, second = (
            step("end-pod", work, phase, self._index()) for phase in ("Succeeded", "Failed")
        )
        return [step("run", 6), first, step("run", self._pick([1, 4])), second]

    def _fail_probe(self, work):
        index = self._index()
        failing, passing = (step("probe-pod", work, state, index) for state in ("fails", "passes"))
        return self._for_a_while(failing, passing)

    def _replaced(self, work, loss):
        if sort_of(work) != "group":
            return [loss]
        options = self._setup.submit(work).options | {
            "first": self._setup.random.randrange(2, 9),
            "only": 1,
        }
        return self._for_a_while(
            loss, step("submit", work, self._pick(self._setup.queues), **options)
        )

    def _scale(self, work):
        most = {"lws": 2, "torch": 2}.get(sort_of(work), 4)
        least = 1 if sort_of(work) in ("job", "torch") else 0
        count = self._setup.random.randint(least, most)
        return sort_of(work) in _SCALED and [step("scale", work, count)]

    def _edit(self, work):
        change = self._pick([{"cpu": 1}, {"cpu": 2}, {"image": 2}, {"tolerate": "gpu"}])
        return sort_of(work) in _SCALED and [step("edit", work, **change)]

    def _relabel(self, work):
        choices = [("queue-name", queue) for queue in self._setup.queues]
        choices += [("priority-class", "high"), ("max-exec-time-seconds", 30)]
        return [step("relabel", work, *self._pick(choices))]

    def _pause(self, work):
        pausable = sort_of(work) != "bare"
        return pausable and self._for_a_while(step("pause", work), step("pause", work, "off"))

    def _override(self, work):
        """A user suspends or starts the work by hand, half the time with the webhooks skipped."""
        start = step("ungate-pod", work, self._index())
        if sort_of(work) in JOBS:
            start = step("suspend", work, self._pick(["on", "off"]))
        return self._pick([[start], [step("webhooks", "off"), start, step("webhooks", "on")]])

    def _drop_workload(self, work):
        how = self._pick(["Background", "Force", None])
        if how is None:
            copies = sort_of(work) in JOBS and self._maybe(0.6, True)
            return [step("copy-workload" if copies else "finish-workload", work, self._index())]
        return [step("delete-workload", work, self._index(), how)]

    def _reapply(self, work):
        return [step("reapply", work)]

    def _autoscale(self, work):
        return [step("autoscale", work, self._index())]

    def _restore(self, work):
        """Back the work up, lose it and restore it. Half the time it is deactivated first."""
        before = [step("deactivate", work), step("run", 8)] if self._pick([False, True]) else []
        kinds = dict.fromkeys([KINDS[sort_of(work)], "Workload", "Pod"])
        restores = [step("restore", work, kind) for kind in kinds]
        self._setup.random.shuffle(restores)
        at_once = self._setup.random.randint(0, len(restores))
        self._setup.undo_steps += restores[at_once:]
        loss = self._pick([step("lose", work), step("delete", work)])
        pause = step("run", self._pick([0, 2, 8]))
        return [*before, step("back-up", work), loss, pause, *restores[:at_once]]

    def _answer_check(self, work):
        state = self._pick(["Retry", "Retry", "Rejected"])
        verdict = step("verdict", work, state, self._index(), delay=self._maybe(0.3, 10))
        return self._for_a_while(verdict, step("reactivate", work))

    def _reconfigure(self, _):
        choices = [self._setup.queue(queue) for queue in self._setup.queues * 2]
        choices += [step("priority-class", "low", self._pick([0, 20]))]
        cohort = self._setup.cohort()
        if len(self._setup.cohorts) > 1:
            choices.append(cohort)
        return [self._pick(choices)]

    def _stop_queue(self, work):
        name = self._pick(self._setup.queues)
        local = raw.qualified(raw.split(work)[0], name)
        queue = self._pick([("ClusterQueue", name), ("LocalQueue", local)])
        stop = step("stop-policy", *queue, self._pick(["Hold", "HoldAndDrain"]))
        return self._for_a_while(stop, step("stop-policy", *queue, "None"))

    def _recreate(self, _):
        kinds = {"flavor": "ResourceFlavor", "topology": "Topology", "cohort": "Cohort"}
        kinds |= {"cluster-queue": "ClusterQueue", "local-queue": "LocalQueue"}
        kinds |= {"admission-check": "AdmissionCheck"}
        making = self._pick([each for each in self._setup.first_steps if each.verb in kinds])
        name, how = (making.arguments or ["site"])[0], self._pick(["Background", "Force"])
        return self._for_a_while(step("remove", kinds[making.verb], name, how), making)

    def _lose_node(self, _):
        host = self._pick(
            [each.arguments[0] for each in self._setup.first_steps if each.verb == "node"]
        )
        return self._for_a_while(
            step("node-ready", host, "False"), step("node-ready", host, "True")
        )

    def _disturb_node(self, _):
        host = self._pick(HOSTS)
        disturbances = [
            (step("remove", "Node", host), self._setup.node(host)),
            (step("cordon", host), step("cordon", host, "off")),
            (step("squat", host, 1), step("remove", "Pod", f"squatter-{host}")),
        ]
        return self._for_a_while(*self._pick(disturbances))
