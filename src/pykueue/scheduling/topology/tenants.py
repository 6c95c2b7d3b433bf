"""What Workloads and pods take of the nodes.

Every live pod counts on its node, and every place in an admission counts until a pod has taken it.
So nothing counts twice, and a pod that outlives its admission keeps its node until it stops.
"""

import heapq
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple, TypeAlias

from pykueue.api import names
from pykueue.api.demand import PodDemand
from pykueue.api.objects import EMPTY, Key, dig
from pykueue.api.quantity import Amounts
from pykueue.api.records.admission import Admission, Assignment
from pykueue.api.records.cluster import Pod
from pykueue.api.records.queues import ResourceFlavor
from pykueue.api.records.workload import Workload
from pykueue.api.topology_assignment import Values, decode, pinned_host, pinned_values
from pykueue.scheduling.topology.affinity import traits_of_pod
from pykueue.scheduling.topology.ask import ANY_NODE, NodeFilter, Unplaceable
from pykueue.scheduling.topology.forest import Forest
from pykueue.scheduling.topology.ledger import Account, Area, Entry, Mount
from pykueue.scheduling.topology.profiles import Profile, Profiles

_BY_HOST = (names.HOSTNAME_LABEL,)

Spot: TypeAlias = tuple[str, Values]
"""A pod set, and a domain of its placement."""


class Holding(NamedTuple):
    workload: Workload
    demand: Sequence[PodDemand]
    admission: Admission


class Held(NamedTuple):
    """What an admission holds."""

    places: dict[Spot, Entry]
    mounts: list[Entry]


def held_by(holding: Holding, flavors: Mapping[str, ResourceFlavor], profiles: Profiles) -> Held:
    """A pod set keeps all its places until all its pods are done: the next may take any of them."""
    workload, demand, admission = holding
    held = Held({}, [])
    for pod_set, asked in zip(workload.pod_sets, demand, strict=True):
        assignment = admission.assignment(pod_set.name)
        if not assignment or not assignment.topology or not workload.slots(assignment):
            continue
        profile, placement = profiles.of(workload, pod_set), decode(assignment.topology)
        each, shape = {**asked.node, **profile.ports}, None
        if not placement.names_nodes:
            given = [flavors[name] for name in assignment.flavors.values() if name in flavors]
            shape = profiles.shape(profile, asked.node, _filter(workload, profile, given))
        for values, pods in placement.domains:
            if shape:
                area = Area(_topology_flavor(assignment, flavors), placement.levels, values)
                place = Entry(Account.AREA, area, each, pods, profile.traits, shape)
            else:
                place = Entry(Account.HOST, values[-1], each, pods, profile.traits)
            same = held.places.get((assignment.name, values))
            held.places[assignment.name, values] = (
                place._replace(pods=pods + same.pods) if same else place
            )
        held.mounts.extend(_mounts(workload.meta.namespace, profile.claims, workload.meta.name))
    return held


def _filter(workload: Workload, profile: Profile, flavors: list[ResourceFlavor]) -> NodeFilter:
    try:
        return NodeFilter.of(workload, profile.pod_set, flavors)
    except Unplaceable:
        return ANY_NODE


def _mounts(namespace: str, claims: Iterable[str], workload: str = "") -> list[Entry]:
    return [Entry(Account.CLAIM, Mount((namespace, name), workload), EMPTY, 1) for name in claims]


def _topology_flavor(assignment: Assignment, flavors: Mapping[str, ResourceFlavor]) -> str:
    known = (flavors[name] for name in assignment.flavors.values() if name in flavors)
    return min((flavor.meta.name for flavor in known if flavor.topology), default="")


class Tenant:
    """The places and the live pods that go by one Workload's name. Either may be there alone."""

    __slots__ = "_bound", "_levels", "holding", "mounts", "places", "pods"

    def __init__(self) -> None:
        self.holding: Holding | None = None
        self.places: dict[Spot, Entry] = {}
        self.mounts: list[Entry] = []
        self.pods: dict[str, Pod] = {}
        self._levels: dict[str, Values] = {}
        self._bound: Counter[Spot] = Counter()

    def move(self, held: Held) -> None:
        self.places, self.mounts = held
        assignments = self.holding.admission.assignments if self.holding else ()
        self._levels = {a.name: tuple(a.topology["levels"]) for a in assignments if a.topology}
        self._bound = Counter(self.spot(pod) for pod in self.pods.values() if pod.node)

    def spot(self, pod: Pod) -> Spot:
        pod_set = pod.meta.labels.get(names.POD_SET_LABEL, "")
        return pod_set, pinned_values(pod, self._levels.get(pod_set, _BY_HOST))

    def vacancies(self, spot: Spot) -> int:
        """Negative if it has more pods than places."""
        place = self.places.get(spot)
        return (place.pods if place else 0) - self._bound[spot]

    @property
    def has_vacancies(self) -> bool:
        return any(self.vacancies(spot) > 0 for spot in self.places)

    def entries(self) -> Iterator[Entry]:
        for spot, place in self.places.items():
            if (vacant := self.vacancies(spot)) > 0:
                yield place._replace(pods=vacant)
        for pod in self.pods.values():
            yield from self.pod_entries(pod)
        yield from self.mounts

    def pod_entries(self, pod: Pod) -> list[Entry]:
        place = self.places.get(self.spot(pod))
        if place and pod.node:
            # A webhook may have added to the pod. If it took away, the next pod may need it all.
            more = {name: n for name, n in _taken(pod).items() if n > place.each.get(name, 0)}
            bound = Entry(Account.BOUND, pod.node, {**place.each, **more}, 1, place.traits)
            name = pod.meta.annotations[names.WORKLOAD_ANNOTATION]
            return [bound, *_mounts(pod.meta.namespace, pod.claims, name)]
        if pod.node:
            return _stranger(pod)
        host = pinned_host(pod)
        return [Entry(Account.HOST, host, _taken(pod), 1)] if host and not place else []

    def count(self, pod: Pod, sign: int) -> list[Entry]:
        """Add a pod or remove it. Returns the place that it thereby takes or gives back, if any."""
        if sign > 0:
            self.pods[pod.meta.uid] = pod
        else:
            del self.pods[pod.meta.uid]
        if not pod.node:
            return []
        spot = self.spot(pod)
        before = self.vacancies(spot)
        self._bound[spot] += sign
        if not self._bound[spot]:
            del self._bound[spot]
        has_place = max(before, before - sign) > 0
        return [self.places[spot]._replace(pods=1)] if has_place else []


def _taken(pod: Pod) -> Amounts:
    return {**pod.requests, **pod.ports} if pod.ports else pod.requests


def _stranger(pod: Pod) -> list[Entry]:
    entry = Entry(Account.STRANGERS, pod.node, _taken(pod), 1, traits_of_pod(pod))
    return [entry, *_mounts(pod.meta.namespace, pod.claims)] if pod.claims else [entry]


class Tenants:
    def __init__(self, forest: Forest, profiles: Profiles) -> None:
        self.by_key: dict[Key, Tenant] = {}
        self.by_uid: dict[str, Tenant] = {}  # those with a holding
        self._forest, self._profiles = forest, profiles
        self._pods: dict[str, Pod] = {}  # all that count
        self._deadlines: list[tuple[float, str]] = []
        self._now = 0.0

    def hold(self, holding: Holding) -> None:
        meta = holding.workload.meta
        tenant = self.by_key.get(meta.key) or self.by_key.setdefault(meta.key, Tenant())
        if tenant.holding:  # perhaps that of a deleted Workload of the same name
            del self.by_uid[tenant.holding.workload.meta.uid]
        tenant.holding, self.by_uid[meta.uid] = holding, tenant
        self._move(tenant, self._kept(holding))

    def release(self, uid: str) -> None:
        tenant = self.by_uid.pop(uid, None)
        if tenant and tenant.holding:
            key, tenant.holding = tenant.holding.workload.meta.key, None
            self._move(tenant, Held({}, []))
            if not tenant.pods:
                del self.by_key[key]

    def held(self, holding: Holding) -> Held:
        return held_by(holding, self._forest.flavors, self._profiles)

    def holdings_in(self, flavor: str) -> list[Holding]:
        holdings = (tenant.holding for tenant in self.by_uid.values())
        return [each for each in holdings if each and flavor in each.admission.flavors]

    def set_pod(self, uid: str, pod: Pod | None) -> None:
        old = self._pods.pop(uid, None)
        new = pod if pod and self._counts(pod) else None
        if new:
            self._pods[uid] = new
            if new.lost_at is not None and (old is None or old.lost_at != new.lost_at):
                heapq.heappush(self._deadlines, (new.lost_at, uid))
        if old and new and _footing(old) == _footing(new):
            if key := new.workload:
                self.by_key[key].pods[uid] = new
            return
        if old:
            self._count(old, -1)
        if new:
            self._count(new, +1)

    def next_deadline(self) -> float | None:
        while self._deadlines and self._deadlines[0][1] not in self._pods:
            heapq.heappop(self._deadlines)
        return self._deadlines[0][0] if self._deadlines else None

    def advance(self, now: float) -> None:
        """Give up on the pods that should long have stopped."""
        self._now = now
        while self._deadlines and self._deadlines[0][0] <= now:
            _, uid = heapq.heappop(self._deadlines)
            self.set_pod(uid, self._pods.get(uid))

    def _kept(self, holding: Holding) -> Held:
        """Until a move is stored it may yet fail, so the places that it leaves are not free."""
        held, stored = self.held(holding), holding.workload.admission
        if stored and stored != holding.admission:
            for spot, place in self.held(holding._replace(admission=stored)).places.items():
                if spot not in held.places or held.places[spot].pods < place.pods:
                    held.places[spot] = place
        return held

    def _counts(self, pod: Pod) -> bool:
        is_bound_or_released = pod.node or (pod.workload and names.TOPOLOGY_GATE not in pod.gates)
        return bool(is_bound_or_released) and pod.is_live(self._now)

    def _count(self, pod: Pod, sign: int) -> None:
        key = pod.workload
        if key is None:
            self._forest.post(_stranger(pod), sign, frees=sign < 0)
            return
        tenant = self.by_key.get(key) or self.by_key.setdefault(key, Tenant())
        entries, place = tenant.pod_entries(pod), tenant.count(pod, sign)
        # A pod and its place cancel out, unless the place could have been on some other node.
        in_place = bool(place) and self._forest.ledger.hosts.get(place[0].where) == (pod.node,)
        is_even = in_place and place[0].each == entries[0].each
        self._forest.post(entries, sign, frees=sign < 0 and not is_even)
        self._forest.post(place, -sign, frees=sign > 0 and not in_place)
        if not tenant.pods and not tenant.holding:
            del self.by_key[key]

    def _move(self, tenant: Tenant, held: Held) -> None:
        if held != (tenant.places, tenant.mounts):
            only_grows = not (tenant.pods or tenant.mounts) and (
                tenant.places.items() <= held.places.items()
            )
            self._forest.post(tenant.entries(), -1, frees=not only_grows)
            tenant.move(held)
            self._forest.post(tenant.entries(), +1)


def _footing(pod: Pod) -> tuple[object, ...]:
    """All that a pod's entries depend on."""
    pod_set, selector = (
        pod.meta.labels.get(names.POD_SET_LABEL),
        dig(pod.body, "spec", "nodeSelector"),
    )
    return pod.node, pod.requests, pod.workload, pod_set, selector, traits_of_pod(pod)
