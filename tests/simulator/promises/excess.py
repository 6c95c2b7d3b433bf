"""Work out what a Workload's live pods request beyond its admission.

The results are keyed by ClusterQueue and (flavor, resource). The least and the most that may be
charged differ in whether a vacant slot makes up for a pod that has grown. A pod is given as a pair:
its pod set, if that is known, and its requests.
"""

from collections import Counter

from tests.simulator import raw
from tests.simulator.promises.quotas import usage_of


def least_excess(workload, pods):
    given, queue, used = (
        raw.assignments(workload),
        raw.admission(workload)["clusterQueue"],
        Counter(),
    )
    for role, requests in pods:
        possible = [given[role]] if role in given else given.values()
        for resource, amount in requests.items():
            flavors = {each["flavors"].get(resource) for each in possible}
            if len(flavors) == 1 and (flavor := flavors.pop()):
                used[queue, (flavor, resource)] += amount
    return used - usage_of([workload])


def most_excess(workload, pods):
    queue, slots, excess = raw.admission(workload)["clusterQueue"], raw.slots(workload), Counter()
    for role, given in raw.assignments(workload).items():
        slot = raw.slot(workload, role)
        theirs = [requests for each, requests in pods if each == role or each not in slots]
        added = sum((requests - slot for requests in theirs), Counter())
        surplus = max(0, len(theirs) - slots[role])
        for resource, flavor in given["flavors"].items():
            excess[queue, (flavor, resource)] += added[resource] + surplus * slot[resource]
    return excess
