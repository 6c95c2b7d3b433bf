"""Check the ProvisioningRequest check: pods start only on capacity that was provided for them.

A request's name does not say which quota reservation it was made for, since a Workload that is
evicted and admitted again uses the same names. So the checker numbers each Workload's reservations
as they are stored, and notes under which of them the manager sent each request. It also notes what
the PodTemplates said when the autoscaler answered, and keeps its own count of failed attempts.
"""

from collections import Counter, defaultdict
from typing import NamedTuple

from tests.simulator import raw, slices
from tests.simulator.promises.violation import Violation

CONSUMES = "autoscaling.x-k8s.io/consume-provisioning-request"
OF_CLASS = "autoscaling.x-k8s.io/provisioning-class-name"


class Reservation(NamedTuple):
    """One period in which a Workload has quota."""

    workload: str  # its UID
    since: int  # the version that began the period


class ProvisioningCheck:
    def __init__(self, server, reached):
        self._server, self._reached = server, reached
        self._beginnings = defaultdict(list)  # by the UID of a Workload
        self._reserved_at = {}  # likewise: the time of the latest
        self._made_for = {}  # by the UID of a request
        self._provided = {}  # by the UID of a request: each count, and its template
        self._failures = Counter()  # by the UID of a Workload
        self._paused_until = {}  # likewise

    def reservation(self, workload):
        """Return the Reservation that this version of a Workload has, or None."""
        uid, version = raw.uid(workload), raw.version(workload)
        earlier = [each for each in self._beginnings[uid] if each <= version]
        return Reservation(uid, earlier[-1]) if raw.has_quota_reservation(workload) else None

    def requests_for(self, workload, source):
        """Return the requests that were made for a Workload's present reservation."""
        present, every = self.reservation(workload), source.all("ProvisioningRequest")
        return [each for each in every if present and self._made_for[raw.uid(each)] == present]

    # Writes as they are sent

    def sending_request(self, call, seen):
        """Check a write to a request. For a creation, return the Reservation that it is for."""
        request = call.body if call.verb == "create" else seen.get(call.kind, call.key)
        owner = request and raw.controller(request)
        workload = owner and seen.get("Workload", raw.beside(request, owner["name"]))
        if call.verb == "delete" and workload:
            self._check_deletion(request, workload, seen)
        if call.verb != "create":
            return None
        if not (workload and raw.has_quota_reservation(workload)):
            raise Violation(7, f"{raw.title(request)} is made for no Workload with quota")
        return self.reservation(workload)

    def _check_deletion(self, request, workload, seen):
        is_consumed = raw.may_run(workload) and raw.capacity_state(workload) == "Ready"
        is_its_own = request in self.requests_for(workload, seen) and raw.has(
            request, "Provisioned"
        )
        is_in_use = (is_consumed and is_its_own) or serves_a_later_slice(request, workload, seen)
        if is_in_use and seen.get("AdmissionCheck", raw.CAPACITY):
            raise Violation(7, f"the manager deletes {raw.title(request)} under running pods")

    def deleting_workload(self, workload, seen):
        """Check that no superseded slice is deleted with a request on whose nodes pods run."""
        for request in seen.all("ProvisioningRequest"):
            is_owned = raw.controller_uid(request) == raw.uid(workload)
            if is_owned and serves_a_later_slice(request, workload, seen):
                raise Violation(7, f"{raw.title(request)} goes with its slice, under running pods")

    def sending_status(self, call, seen):
        """Check the verdict in a write to a Workload's status, and the admission that follows."""
        before = seen.get("Workload", call.key)
        if before is None or raw.capacity_check(call.body) is None:
            return
        after = raw.patched(before, {"status": call.body["status"]})
        requests, state = self.requests_for(before, seen), raw.capacity_state(after)
        config = seen.get("ProvisioningRequestConfig", raw.CAPACITY)
        is_reserving = raw.admission(after) and not raw.admission(before)
        if state == "Ready" and (is_reserving or raw.capacity_state(before) != state):
            if not raw.has(before, "Admitted"):  # Pods that run already have their nodes.
                inherited = slices.inherited_slots(before, seen)
                self._check_ready(after, requests, config, inherited)
        elif state in ("Retry", "Rejected") and raw.capacity_state(before) != state:
            self._check_refusal(before, raw.capacity_check(after), requests, config)
        if raw.has(after, "Admitted") and not raw.has(before, "Admitted") and state == "Ready":
            self._check_admission(after, requests)

    def _check_ready(self, workload, requests, config, inherited):
        updates = raw.capacity_updates(workload)
        if not (config and raw.admission(workload)):
            raise Violation(4, f"{raw.title(workload)} is Ready without a config or without quota")
        if not (roles := needing_capacity(workload, config, inherited)):
            self._reached["needs no request"] += 1
            return
        good = [each for each in requests if raw.has(each, "Provisioned") and not has_lapsed(each)]
        if not good:
            problem = "is Ready, though nothing is provisioned for its present quota"
            raise Violation(4, f"{raw.title(workload)} {problem}")
        for role in roles:
            if not any(_update(each, role, config) == updates.get(role) for each in good):
                raise Violation(4, f"the pods {role} of {raw.title(workload)} consume no request")
        for request in good:
            provided = self._provided[raw.uid(request)]
            if provided and not has_lost_its_chain(workload, self._server):
                check_order(provided, workload, roles)
                self._reached["merges pod sets"] += len(provided) < len(roles)
        self._reached["is Ready"] += 1
        self._reached["is Ready again"] += len(self._beginnings[raw.uid(workload)]) > 1

    def _check_refusal(self, workload, check, requests, config):
        title, failures = raw.title(workload), self._failures[raw.uid(workload)]
        if any(raw.has(each, "CapacityRevoked") for each in requests):
            self._reached["is revoked"] += 1
            if check["state"] == "Rejected":
                return
        is_waiting = not raw.has(workload, "Admitted")
        has_expired = is_waiting and any(raw.has(each, "BookingExpired") for each in requests)
        if not (has_expired or any(raw.has(each, "Failed") for each in requests)):
            raise Violation(7, f"the check of {title} is {check['state']} without cause")
        if config is None:
            return
        strategy = config["spec"]["retryStrategy"]
        if (check["state"] == "Rejected") != (failures >= strategy["backoffLimitCount"]):
            limit = f"{failures} of {strategy['backoffLimitCount']} retries"
            raise Violation(7, f"the check of {title} is {check['state']} after {limit}")
        pause = min(strategy["backoffBaseSeconds"] * 2**failures, strategy["backoffMaxSeconds"])
        if check["state"] == "Retry" and check.get("requeueAfterSeconds") != pause:
            raise Violation(7, f"{title} is not told to wait {pause}s after a failure")
        self._reached["expires"] += has_expired
        self._reached["is retried" if check["state"] == "Retry" else "runs out of retries"] += 1

    def _check_admission(self, workload, requests):
        consumed = {
            each["annotations"][CONSUMES] for each in raw.capacity_updates(workload).values()
        }
        for request in requests:
            # A request that is being deleted counts as gone, whatever it last said.
            if raw.name(request) in consumed and has_lapsed(request) and not raw.deleting(request):
                raise Violation(
                    4, f"{raw.title(workload)} is admitted on a request that has lapsed"
                )
        self._reached["is placed on new nodes"] += any(
            "-new" in host for host in raw.cpu_by_node(workload)
        )

    def starting(self, subject, workload):
        """Check that a job or a pod starts with all that its Workload's check adds."""
        if raw.uid(subject) not in self._server.by_uid:
            return  # A watch that lags shows a pod of an earlier admission, which is gone.
        if raw.is_elastic(subject) and raw.annotation(workload, raw.REPLACES):
            return  # Its template may be as an earlier slice left it. Its pods are checked.
        is_pod = subject["kind"] == "Pod"
        for template in [subject] if is_pod else (each for _, each in raw.roles(subject).values()):
            update = raw.capacity_updates(workload).get(raw.label(template, raw.POD_SET))
            if update is None:
                continue
            is_marked = all(
                raw.annotation(template, k) == v for k, v in update["annotations"].items()
            )
            is_pinned = update.get("nodeSelector", {}).items() <= raw.node_selector(template)
            if not (is_pinned and (is_marked or self._is_beyond(subject, update, workload))):
                raise Violation(4, f"{raw.title(subject)} starts without consuming its request")
            self._reached["is consumed by a pod" if is_pod else "is consumed by a job"] += 1

    def _is_beyond(self, pod, update, workload):
        """Return whether a StatefulSet has grown past its request, or that request is gone."""
        if raw.annotation(pod, raw.PARENT) != "statefulset":
            return False
        requests = self.requests_for(workload, self._server)
        consumed = (each for each in requests if raw.name(each) == update["annotations"][CONSUMES])
        return all(raw.ordinal(pod) >= each["spec"]["podSets"][0]["count"] for each in consumed)

    # Changes as they are stored

    def changed(self, change, evidence):
        kind, old, new, _ = change
        if kind == "ProvisioningRequest" and new:
            if old is None:
                self._made_for[raw.uid(new)] = evidence
            elif raw.has(new, "Provisioned") and not raw.has(old, "Provisioned"):
                self._provided[raw.uid(new)] = raw.ordered(new, self._server)
        elif kind == "Workload" and old and new:
            self._count_failures(old, new)
            keeps_quota = raw.has_quota_reservation(new) and not raw.has(new, "Evicted")
            if keeps_quota and raw.capacity_state(old) == "Retry" != raw.capacity_state(new):
                raise Violation(6, f"{raw.title(new)} keeps its quota for its next attempt")
            if raw.admission(new) and not raw.admission(old):
                self._begin(new, was_evicted=raw.has(old, "Evicted"))
                if self._server.now < self._paused_until.get(raw.uid(new), 0):
                    raise Violation(7, f"{raw.title(new)} tries again before its pause is over")

    def _begin(self, workload, was_evicted):
        """A pause that is undone within the second of the reservation leaves no trace of itself."""
        uid, second = raw.uid(workload), raw.changed_at(workload, "QuotaReserved")
        if was_evicted or self._reserved_at.get(uid) != second:
            self._beginnings[uid].append(raw.version(workload))
        self._reserved_at[uid] = second

    def _count_failures(self, old, new):
        """The count starts afresh with a deactivation, or an eviction after a success."""
        uid, states = raw.uid(new), (raw.capacity_state(old), raw.capacity_state(new))
        if not raw.is_activated(new):
            self._paused_until.pop(uid, None)
        # The manager may never see a deactivation that is undone at once.
        is_reset = not raw.is_activated(new) and not raw.at(raw.capacity_check(new), "retryCount")
        if (
            (is_reset and states[1] != "Retry")
            or states[1] is None
            or states == ("Ready", "Pending")
        ):
            self._failures.pop(uid, None)
        elif states[1] == "Retry" != states[0]:
            check = raw.capacity_check(new)
            self._failures[uid] += 1
            since = raw.moment(check["lastTransitionTime"])
            self._paused_until[uid] = since + check.get("requeueAfterSeconds", 0)


def has_lapsed(request):
    return any(raw.has(request, each) for each in ("Failed", "BookingExpired", "CapacityRevoked"))


def has_lost_its_chain(workload, source):
    """Return whether a slice is gone that said how many of a running job's pods have nodes."""
    chain = (w for w in source.all("Workload") if raw.pods_key(w) == raw.pods_key(workload))
    earlier = filter(None, map(raw.replaced_key, chain))
    return raw.running_since(workload) and not all(source.get("Workload", key) for key in earlier)


def serves_a_later_slice(request, workload, source):
    """Return whether an elastic job still runs on what was provided for a superseded slice."""
    if not (slices.is_superseded(workload) and raw.has(request, "Provisioned")):
        return False
    current = slices.named(raw.pods_key(workload), source)
    is_same_run = raw.running_since(current) == raw.changed_at(workload, "Admitted")
    return raw.has(workload, "Admitted") and raw.has_quota_reservation(current) and is_same_run


def needing_capacity(workload, config, inherited):
    """Return for how many pods of each pod set a Workload with quota needs a request.

    `inherited` is the number of an elastic job's pods that have their nodes already.
    """
    managed, needed = set(config["spec"].get("managedResources", ())), Counter()
    for role, slots in raw.slots(workload).items():
        if not managed or raw.slot(workload, role).keys() & managed:
            needed[role] = min(slots, raw.pod_sets(workload)[role]["count"]) - inherited
    return +needed


def check_order(ordered, workload, roles):
    """Check that a request's pods are those of an admission, in number, size and flavor."""
    asked, admitted = Counter(), Counter()
    for count, template in ordered:
        asked[_shape(template, raw.node_selector(template))] += count
    for role, count in roles.items():
        template = raw.pod_sets(workload)[role]["template"]
        selector = set(raw.node_selector(template))
        for flavor in raw.assignments(workload)[role]["flavors"].values():
            selector |= raw.node_labels(flavor).items()
        admitted[_shape(template, selector)] += count
    if admitted != asked:
        raise Violation(4, f"the request of {raw.title(workload)} is for other pods than its quota")


def _shape(template, selector):
    return frozenset(raw.requests(template).items()), frozenset(selector)


def _update(request, role, config):
    marks = {CONSUMES: raw.name(request), OF_CLASS: request["spec"]["provisioningClassName"]}
    update = {"name": role, "annotations": marks}
    if "podSetUpdates" in config["spec"]:
        order = request["status"]["provisioningClassDetails"][raw.ORDER_DETAIL]
        update["nodeSelector"] = {raw.ORDER_LABEL: order}
    return update
