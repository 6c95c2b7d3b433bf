"""Names the preemptor in the events of its victim.

Kueue's message gives the preemptor only as two UIDs and a path. Programs match on it, so it stays
whole, and words for people follow it. Whoever reads an event may have no rights outside its
namespace, so a job of another namespace is not named. Its ClusterQueue is in the path anyway.
"""

from pykueue.api import kueue_messages
from pykueue.api.records.workload import EVICTED, Workload
from pykueue.core.view import WORKLOADS_BY_OWNER, View


def name_preemptor(message: str, victim: Workload, preemptor: Workload | None, queue: str) -> str:
    """Add the preemptor, if it is known, and its ClusterQueue to Kueue's message."""
    who = "a job"
    if preemptor:
        is_neighbour = preemptor.meta.namespace == victim.meta.namespace
        who = preemptor.job_name if is_neighbour else "a job of another namespace"
    return f"{message}; preempted by {who} in ClusterQueue {queue}"


def eviction_message(victim: Workload, view: View) -> str:
    """Return the message of an evicted Workload, for an event on its job or its pods."""
    message = victim.conditions[EVICTED].message
    if (queue := kueue_messages.preemptor_queue(message)) is None:
        return message
    of_job = view.find(WORKLOADS_BY_OWNER, kueue_messages.preemptor_job_uid(message))
    return name_preemptor(message, victim, next(iter(of_job), None), queue)
