"""The checks that jobs and serving objects share."""

from tests.simulator import raw
from tests.simulator.promises.at_rest.cluster import dead_end
from tests.simulator.promises.identity import group_index
from tests.simulator.promises.violation import Violation


def check_queue_name(owner, workload):
    asked, named = raw.label(owner, raw.QUEUE), workload["spec"]["queueName"]
    if asked != named and not raw.has_quota_reservation(workload):
        raise dead_end(workload, f"waits in {named}, though its owner names {asked}")


def check_record(owner, workload):
    """Check the annotation from which a restore learns that work was deactivated."""
    recorded = raw.annotation(owner, raw.deactivation_record(group_index(workload)))
    if bool(recorded) == raw.is_activated(workload):
        raise Violation(1, f"a backup of {raw.title(owner)} would not say if it is deactivated")
