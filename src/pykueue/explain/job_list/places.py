"""Where admitted Workloads run, in as few words as a table has room for."""

from collections.abc import Iterator, Sequence

from pykueue.api import names, topology_assignment
from pykueue.api.kinds import NODE
from pykueue.api.objects import Obj
from pykueue.api.records.admission import PodSetAssignment
from pykueue.api.records.workload import Workload
from pykueue.core.turns import sorted_in_turns, yielding
from pykueue.core.view import Index
from pykueue.explain.sources import ExplainSources
from pykueue.explain.waiting.obstacles import COMMON_RESOURCES, level_noun

_NODES_BY_HOSTNAME = Index(NODE, lambda node: [node.meta.labels.get(names.HOSTNAME_LABEL)])


def places_of(workloads: Sequence[Workload], sources: ExplainSources) -> Obj:
    """Return the names of the places by their sort, as in `{"rack": ["r1", "r2"]}`.

    A place is a domain of the lowest level above the nodes. It is a node only if the Topology has
    no other level, and a flavor if there is no Topology.
    """
    found: dict[str, set[str]] = {}
    for workload in yielding(workloads):
        for assignment in workload.admission.assignments if workload.admission else ():
            for sort, name in _places(assignment, sources):
                found.setdefault(sort, set()).add(name)
    return {sort: sorted_in_turns(found[sort]) for sort in sorted(found)}


def _places(assignment: PodSetAssignment, sources: ExplainSources) -> Iterator[tuple[str, str]]:
    flavors = assignment.flavors
    if not assignment.topology:
        rare = [flavor for name, flavor in flavors.items() if name not in COMMON_RESOURCES]
        yield from (("flavor", flavor) for flavor in rare or flavors.values())
        return
    placement = topology_assignment.decode(assignment.topology)
    levels = max(map(sources.scheduler.capacity_report.levels, flavors.values()), default=())
    above_nodes = [level for level in levels if level != names.HOSTNAME_LABEL]
    for values, _ in yielding(placement.domains):
        level, name = placement.levels[-1], values[-1]
        if placement.ends_at_hostname and above_nodes:
            for node in sources.view.find(_NODES_BY_HOSTNAME, name)[:1]:
                if label := node.meta.labels.get(above_nodes[-1]):
                    level, name = above_nodes[-1], label
        yield level_noun(level), name
