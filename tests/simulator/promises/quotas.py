"""The arithmetic of quotas, borrowing and lending, written independently of the scheduler's."""

from collections import Counter, defaultdict

from tests.simulator import raw, slices


def usage_of(workloads):
    """Return what Workloads are charged, by ClusterQueue and (flavor, resource)."""
    usage = Counter()
    for workload in slices.charged(workloads):
        for flavor_resource, amount in raw.charge(workload).items():
            usage[raw.admission(workload)["clusterQueue"], flavor_resource] += amount
    return usage


def flavors_of(queue):
    return [each["name"] for group in queue["spec"]["resourceGroups"] for each in group["flavors"]]


def quota_of(obj, flavor_resource):
    """Return the nominal quota, the borrowing limit and the lending limit."""
    for group in raw.at(obj, "spec", "resourceGroups") or ():
        for flavor in group["flavors"]:
            for quota in flavor["resources"]:
                if (flavor["name"], quota["name"]) == flavor_resource:
                    fields = ("nominalQuota", "borrowingLimit", "lendingLimit")
                    return [
                        raw.millis(quota[field]) if field in quota else None for field in fields
                    ]
    return 0, None, None


def _covered(obj):
    """Yield each (flavor, resource) for which a ClusterQueue or a Cohort has quota."""
    for group in raw.at(obj, "spec", "resourceGroups") or ():
        for flavor in group["flavors"]:
            yield from ((flavor["name"], quota["name"]) for quota in flavor["resources"])


class QuotaTrees:
    """The trees of cohorts and ClusterQueues.

    A member is ("ClusterQueue", name) or ("Cohort", name). A cohort need not have an object.
    """

    def __init__(self, queues, cohorts):
        self._objects = {(obj["kind"], raw.name(obj)): obj for obj in (*queues, *cohorts)}
        self._parents, self._children = {}, defaultdict(list)
        for member, obj in self._objects.items():
            if parent := obj["spec"].get("cohortName") or obj["spec"].get("parentName"):
                self._parents[member] = "Cohort", parent
                self._children["Cohort", parent].append(member)

    def path(self, queue):
        """Return a queue and the cohorts above it."""
        path = [("ClusterQueue", queue)]
        while path[-1] in self._parents:
            path.append(self._parents[path[-1]])
        return path

    def root(self, queue):
        return self.path(queue)[-1]

    def others(self, queue):
        """Return the queues and cohorts whose quota a queue could only borrow."""
        return self._parents.keys() - set(self.path(queue))

    def branches(self, first, second):
        """Return the members above two queues of one tree, at the level where their paths part."""
        pairs = zip(self.path(first)[::-1], self.path(second)[::-1], strict=False)
        return next(pair for pair in pairs if pair[0] != pair[1])

    def available(self, queue, flavor_resource, usage, full=()):
        """Return how much more a queue can get, if the members in `full` use all their quota."""
        return self._available(("ClusterQueue", queue), flavor_resource, usage, full)

    def borrowed(self, member, flavor_resource, usage):
        quota, _, used = self._totals(member, flavor_resource, usage)
        return max(0, used - quota)

    def share(self, member, usage):
        """Return the most that a member borrows of any resource, as a part of what it could."""
        borrowed, lendable = Counter(), Counter()
        for each in {pair for obj in self._objects.values() for pair in _covered(obj)}:
            borrowed[each[1]] += self.borrowed(member, each, usage)
            lendable[each[1]] += self._available(self._parents[member], each, Counter(), ())
        return max((borrowed[each] / lendable[each] for each in +lendable), default=0)

    def limit_passed(self, queue, flavor_resource, usage, more):
        """Describe the queue or cohort that `more` would take past its limit, or return None."""
        member = "ClusterQueue", queue
        while more > 0:
            quota, kept, used = self._totals(member, flavor_resource, usage)
            parent, borrowing = self._parents.get(member), self._quota(member, flavor_resource)[1]
            may_borrow = borrowing if parent else 0
            if may_borrow is not None and used + more > quota + may_borrow:
                return f"{' '.join(member)} to {used + more}m of {quota + may_borrow}m"
            if parent is None:
                break
            member, more = parent, more - max(0, kept - used)
        return None

    def is_overdrawn(self, queue, flavor_resource, usage):
        """Return whether a cohort above a queue is past its limit, as after a cut in quota."""
        member = "ClusterQueue", queue
        while member := self._parents.get(member):
            quota, _, used = self._totals(member, flavor_resource, usage)
            may_borrow = self._quota(member, flavor_resource)[1] if member in self._parents else 0
            if may_borrow is not None and used > quota + may_borrow:
                return True
        return False

    def is_past_its_limits(self, queue, flavor_resource, usage):
        """Return whether a queue uses more than its own quota and all that it can borrow."""
        used = usage[queue, flavor_resource]
        others = usage - Counter({(queue, flavor_resource): used})
        is_borrowing = used > quota_of(self._objects["ClusterQueue", queue], flavor_resource)[0]
        return is_borrowing and self.limit_passed(queue, flavor_resource, others, used)

    def _quota(self, member, flavor_resource):
        return quota_of(self._objects.get(member), flavor_resource)

    def _available(self, member, flavor_resource, usage, full):
        quota, kept, used = self._totals(member, flavor_resource, usage, full)
        if member not in self._parents:
            return max(0, quota - used)
        room = self._available(self._parents[member], flavor_resource, usage, full)
        room += max(0, kept - used)
        borrowing = self._quota(member, flavor_resource)[1]
        return room if borrowing is None else max(0, min(room, quota + borrowing - used))

    def _totals(self, member, flavor_resource, usage, full=()):
        """Return a member's quota with what its children lend, the unlent part, and its usage."""
        quota, _, lending = self._quota(member, flavor_resource)
        used = usage[member[1], flavor_resource] if member[0] == "ClusterQueue" else 0
        for child in self._children.get(member, ()):
            theirs, kept, taken = self._totals(child, flavor_resource, usage, full)
            quota, used = quota + theirs - kept, used + max(0, taken - kept)
        used = max(used, quota) if member in full else used
        return quota, 0 if lending is None else max(0, quota - lending), used
