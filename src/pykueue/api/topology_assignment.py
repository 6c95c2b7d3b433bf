"""Where the pods of a pod set go, and the compact form that v1beta2 stores this in.

A `Placement` lists domains, each with a number of pods. The order of the domains matters, since
pods fill them by rank, so encoding keeps it.

A Workload must fit in one etcd value even with thousands of nodes. So a `topologyAssignment` has
slices, each for a run of domains. Within a slice the label values are stored level by level, and
what they share is stored once:

    >>> domains = ((("gpu-1",), 4), (("gpu-2",), 4))
    >>> [only] = encode(Placement(("kubernetes.io/hostname",), domains))["slices"]
    >>> only["valuesPerLevel"], only["podCounts"]
    ([{'individual': {'prefix': 'gpu-', 'roots': ['1', '2']}}], {'universal': 4})
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby
from os.path import commonprefix
from typing import NamedTuple, TypeAlias

import orjson

from pykueue.api import names
from pykueue.api.objects import Obj, without_blanks
from pykueue.api.records.admission import PodSetAssignment
from pykueue.api.records.cluster import Pod
from pykueue.api.records.workload import Workload

DomainValues: TypeAlias = tuple[str, ...]
"""A domain, named by one label value for each level."""
DomainCount: TypeAlias = tuple[DomainValues, int]
"""A domain, and how many pods it gets."""

# The CRD's limits.
MAX_SLICES = 1_000
MAX_SLICE_DOMAINS = 100_000

_WORTH_SPLITTING = 16  # with fewer domains, a second slice costs more than it saves


class Placement(NamedTuple):
    """A decoded `topologyAssignment`: the domains of one pod set, in the order of the ranks."""

    levels: tuple[str, ...]  # the node labels whose values name a domain
    domains: tuple[DomainCount, ...]

    @property
    def count(self) -> int:  # type: ignore[override]
        """The number of pods in all domains."""
        return sum(count for _, count in self.domains)

    @property
    def by_domain(self) -> Counter[DomainValues]:
        """The number of pods in each domain, even in one that is listed twice."""
        counts: Counter[DomainValues] = Counter()
        for values, pods in self.domains:
            counts[values] += pods
        return counts

    @property
    def ends_at_hostname(self) -> bool:
        """Whether the lowest level is the hostname, so that each domain is one host."""
        return self.levels[-1:] == (names.HOSTNAME_LABEL,)

    def truncated(self, count: int) -> "Placement":
        """Return the part of the placement that the `count` pods of the lowest ranks take."""
        kept = []
        for values, pods in self.domains:
            if count > 0:
                kept.append((values, min(pods, count)))
            count -= pods
        return Placement(self.levels, tuple(kept))


def has_surplus_slots(workload: Workload, assignment: PodSetAssignment) -> bool:
    """Say whether a slice has shrunk, and its topology assignment has yet to follow."""
    if not (assignment.topology and workload.is_elastic):
        return False
    return _pod_count(assignment.topology) > workload.slot_count(assignment)


def _pod_count(assignment: Obj) -> int:
    """Return the number of pods in a `topologyAssignment`, without decoding its domains."""
    counts = ((each["domainCount"], each["podCounts"]) for each in assignment.get("slices") or ())
    return sum(sum(pods.get("individual") or [pods["universal"] * size]) for size, pods in counts)


def pinned_domain(pod: Pod, levels: Sequence[str]) -> DomainValues:
    """Return the domain that a pod's node selector names, with "" for a level that it lacks."""
    selector = pod.placement.get("nodeSelector") or {}
    return tuple([selector.get(level, "") for level in levels])


def pinned_host(pod: Pod) -> str:
    """Return the hostname in a pod's node selector, or "" if there is none."""
    return pinned_domain(pod, (names.HOSTNAME_LABEL,))[0]


def decode(assignment: Obj) -> Placement:
    """Read a v1beta2 `topologyAssignment`."""
    domains: list[DomainCount] = []
    for slice_ in assignment.get("slices") or ():
        size, counts = slice_["domainCount"], slice_["podCounts"]
        columns = [_decode_column(column, size) for column in slice_["valuesPerLevel"]]
        pod_counts = counts.get("individual") or [counts["universal"]] * size
        domains += zip(zip(*columns, strict=True), pod_counts, strict=True)
    return Placement(tuple(assignment["levels"]), tuple(domains))


def _decode_column(column: Obj, size: int) -> list[str]:
    parts = column.get("individual")
    if parts is None:
        return [column["universal"]] * size
    prefix, suffix = parts.get("prefix") or "", parts.get("suffix") or ""
    return [prefix + root + suffix for root in parts["roots"]]


def encode(placement: Placement) -> Obj:
    """Write a v1beta2 `topologyAssignment`, in the shortest of the forms that are tried."""
    forms = ([_encode_slice(run) for run in runs] for runs in _splits(placement.domains))
    slices = min(forms, key=lambda form: len(orjson.dumps(form)))
    return {"levels": list(placement.levels), "slices": slices}


def _splits(domains: Sequence[DomainCount]) -> Iterator[list[Sequence[DomainCount]]]:
    """Yield the ways to cut domains into slices: as few as possible, or by node pool."""
    yield _chunks(domains)
    if len(domains) >= _WORTH_SPLITTING:
        pools = groupby(domains, _node_pool)
        runs = [run for _, pool in pools for run in _chunks(list(pool))]
        if 1 < len(runs) <= min(MAX_SLICES, len(domains) // 2):
            yield runs


def _node_pool(domain: DomainCount) -> str:
    """Return the lowest label value up to its last dash, which the nodes of a pool share."""
    values, _ = domain
    return values[-1].rpartition("-")[0]


def _chunks(domains: Sequence[DomainCount]) -> list[Sequence[DomainCount]]:
    return [domains[i : i + MAX_SLICE_DOMAINS] for i in range(0, len(domains), MAX_SLICE_DOMAINS)]


def _encode_slice(domains: Sequence[DomainCount]) -> Obj:
    counts = [count for _, count in domains]
    columns = zip(*(values for values, _ in domains), strict=True)
    return {
        "domainCount": len(domains),
        "valuesPerLevel": [_encode_column(column) for column in columns],
        "podCounts": {"universal": counts[0]} if len(set(counts)) == 1 else {"individual": counts},
    }


def _encode_column(values: Sequence[str]) -> Obj:
    if len(set(values)) == 1:
        return {"universal": values[0]}
    suffix = commonprefix([value[::-1] for value in values])[::-1]
    stems = [value.removesuffix(suffix) for value in values]
    prefix = commonprefix(stems)
    roots = [stem.removeprefix(prefix) for stem in stems]
    return {"individual": without_blanks({"prefix": prefix, "suffix": suffix, "roots": roots})}
