"""The capacity of the nodes and how much of it is free, by flavor and topology domain."""

from pykueue.api.kinds import RESOURCE_FLAVOR
from pykueue.api.objects import Obj
from pykueue.explain.sources import ExplainSources


def free_capacity(sources: ExplainSources) -> list[Obj]:
    """Return the domains of each flavor that has a topology, with their capacity and free room.

    The domains are those of every level, each parent before its children. The figures are the
    engine's integer amounts, which `format_amount` turns into quantities.
    """
    report = sources.scheduler.capacity_report
    flavors = sorted(sources.view.all(RESOURCE_FLAVOR), key=lambda flavor: flavor.meta.name)
    return [
        {
            "flavor": flavor.meta.name,
            "topology": flavor.topology,
            "levels": list(levels),
            "domains": [
                {
                    "values": list(values),
                    "nodes": len(domain.nodes),
                    "capacity": dict(domain.total),
                    "free": dict(domain.free),
                }
                for values, domain in report.domains(flavor.meta.name).items()
            ],
        }
        for flavor in flavors
        if (levels := report.levels(flavor.meta.name))
    ]
