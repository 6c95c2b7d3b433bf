"""Where Workloads run or are to run, in as few words as a table has room for."""

from collections.abc import Iterable, Iterator, Sequence

from pykueue.api import names, topology_assignment
from pykueue.api.kinds import NODE
from pykueue.api.objects import Obj
from pykueue.api.records.admission import PodSetAssignment
from pykueue.api.records.workload import Workload
from pykueue.api.resource_names import COMMON_RESOURCES
from pykueue.core.turns import sorted_in_turns, yielding
from pykueue.core.view import Index
from pykueue.explain.sources import ExplainSources

NODES_BY_HOSTNAME = Index(NODE, lambda node: [node.meta.labels.get(names.HOSTNAME_LABEL)])


def places_of(workloads: Sequence[Workload], sources: ExplainSources) -> Obj:
    """Return the names of the places by their sort, as in `{"rack": ["r1", "r2"]}`.

    A place is a domain of the lowest level above the nodes. It is a node only if the Topology has
    no other level, and a flavor if there is no Topology.
    """
    admissions = (each.admission for each in workloads if each.admission)
    return places_of_assignments((a for each in admissions for a in each.assignments), sources)


def places_of_assignments(assignments: Iterable[PodSetAssignment], sources: ExplainSources) -> Obj:
    """Return the places of some pod sets, as `places_of` does."""
    found: dict[str, set[str]] = {}
    for assignment in yielding(assignments):
        for sort, name in _places(assignment, sources):
            found.setdefault(sort, set()).add(name)
    return {sort: sorted_in_turns(found[sort]) for sort in sorted(found)}


def level_noun(level: str) -> str:
    """Turn the label of a topology level into a noun, such as "rack" for `example.com/rack`."""
    name = level.rpartition("/")[2].removeprefix("topology-")
    return "node" if name == "hostname" else name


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
            for node in sources.view.find(NODES_BY_HOSTNAME, name)[:1]:
                if label := node.meta.labels.get(above_nodes[-1]):
                    level, name = above_nodes[-1], label
        yield level_noun(level), name
