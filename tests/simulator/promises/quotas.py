"""The arithmetic of quotas, borrowing and lending, for CPU alone."""

from collections import Counter, defaultdict

from tests.simulator import raw


def usage_of(workloads):
    """By ClusterQueue and flavor."""
    usage = Counter()
    for workload in workloads:
        for flavor, amount in raw.charge(workload).items():
            usage[raw.admission(workload)["clusterQueue"], flavor] += amount
    return usage


def flavors_of(queue):
    return [each["name"] for group in queue["spec"]["resourceGroups"] for each in group["flavors"]]


def quota_of(obj, flavor):
    """The nominal quota, the borrowing limit and the lending limit."""
    for group in raw.at(obj, "spec", "resourceGroups") or ():
        for offer in group["flavors"]:
            if offer["name"] == flavor:
                [quota] = offer["resources"]
                fields = ("nominalQuota", "borrowingLimit", "lendingLimit")
                return [raw.millis(quota[field]) if field in quota else None for field in fields]
    return 0, None, None


class Forest:
    """A member is ("ClusterQueue", name) or ("Cohort", name). A cohort need not have an object."""

    def __init__(self, queues, cohorts):
        self._objects = {(obj["kind"], raw.name(obj)): obj for obj in (*queues, *cohorts)}
        self._parents, self._children = {}, defaultdict(list)
        for member, obj in self._objects.items():
            if parent := obj["spec"].get("cohortName") or obj["spec"].get("parentName"):
                self._parents[member] = "Cohort", parent
                self._children["Cohort", parent].append(member)

    def root(self, queue):
        member = "ClusterQueue", queue
        while member in self._parents:
            member = self._parents[member]
        return member

    def limit_passed(self, queue, flavor, usage, more):
        """The queue or cohort that this much more would take past its limit, if any."""
        member = "ClusterQueue", queue
        while more > 0:
            quota, kept, used = self._totals(member, flavor, usage)
            parent, borrowing = self._parents.get(member), self._quota(member, flavor)[1]
            may_borrow = borrowing if parent else 0
            if may_borrow is not None and used + more > quota + may_borrow:
                return f"{' '.join(member)} to {used + more}m of {quota + may_borrow}m"
            if parent is None:
                break
            member, more = parent, more - max(0, kept - used)
        return None

    def is_overdrawn(self, queue, flavor, usage):
        """A cohort above it is past its limit already, as it may be after a quota was cut."""
        member = "ClusterQueue", queue
        while member := self._parents.get(member):
            quota, _, used = self._totals(member, flavor, usage)
            may_borrow = self._quota(member, flavor)[1] if member in self._parents else 0
            if may_borrow is not None and used > quota + may_borrow:
                return True
        return False

    def _quota(self, member, flavor):
        return quota_of(self._objects.get(member), flavor)

    def _totals(self, member, flavor, usage):
        """Its quota with what its children lend, the part that it does not lend, and its use."""
        quota, _, lending = self._quota(member, flavor)
        used = usage[member[1], flavor] if member[0] == "ClusterQueue" else 0
        for child in self._children.get(member, ()):
            theirs, kept, taken = self._totals(child, flavor, usage)
            quota, used = quota + theirs - kept, used + max(0, taken - kept)
        return quota, 0 if lending is None else max(0, quota - lending), used
