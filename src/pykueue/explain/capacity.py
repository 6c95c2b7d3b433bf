"""What is free of the nodes, by flavor and domain."""

from pykueue.api.kinds import RESOURCE_FLAVOR
from pykueue.api.objects import Obj
from pykueue.explain.sources import Source


def free_capacity(sources: Source) -> list[Obj]:
    """Domains of every level, each parent before its children. Figures are amounts."""
    report = sources.scheduler.capacity_report
    flavors = sorted(sources.store.all(RESOURCE_FLAVOR), key=lambda flavor: flavor.meta.name)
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
