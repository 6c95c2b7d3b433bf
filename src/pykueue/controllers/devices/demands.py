"""Adds the devices that a pod will get to its demand, and says whose demand a change affects.

The devices of a pod set are those of its claim templates as they are now. If pods of it wait at the
admission gate and their own ResourceClaims ask for more, they are those (`waiting_pods.py`).

For example, a Deployment's pod waits with a ResourceClaim for 8 GPUs. Its user replaces the claim
template with one for 2. The pod would still get 8, so its demand stays at that.
"""

from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from typing import Any

from pykueue.api.device_faults import DeviceCause, DeviceFault
from pykueue.api.effective_requests import EffectiveRequests, quota_requests
from pykueue.api.kinds import (
    DEVICE_CLASS,
    DEVICE_KINDS,
    NODE,
    POD,
    RESOURCE_CLAIM,
    RESOURCE_CLAIM_TEMPLATE,
    RESOURCE_SLICE,
    WORKLOAD,
    AnyKind,
)
from pykueue.api.objects import Key
from pykueue.api.quantity import Amounts
from pykueue.api.records.admission import PodSetAssignment
from pykueue.api.records.cluster import PodResourceClaim, resource_claims
from pykueue.api.records.devices import (
    ResourceClaimSpec,
    ResourceClaimTemplate,
    class_resource,
)
from pykueue.api.records.meta import Record, same_but_for_meta
from pykueue.api.records.workload import PodSet, Workload
from pykueue.api.settings import Settings
from pykueue.controllers.devices import extended_resources
from pykueue.controllers.devices.claim_charges import NO_DEVICES, ClaimCharges, DeviceCharge
from pykueue.controllers.devices.extended_resources import (
    ExtendedResources,
    listed_resources,
    renamed,
)
from pykueue.controllers.devices.held_devices import pods_with
from pykueue.controllers.devices.inventory import Inventory
from pykueue.controllers.devices.waiting_pods import WaitingPod, WaitingPods
from pykueue.core.turns import yielding
from pykueue.core.view import Index, Unwatched, View


def template_keys(workload: Workload) -> set[Key]:
    """Return the claim templates that a Workload's pod sets name."""
    keys = set()
    for pod_set in workload.pod_sets:
        with suppress(AttributeError, TypeError):  # Its demand reports a malformed template.
            entries = resource_claims(pod_set.scheduling_spec)
            keys |= {(workload.meta.namespace, each.template) for each in entries if each.template}
    return keys


WORKLOADS_BY_TEMPLATE = Index(WORKLOAD, lambda wl: () if wl.is_finished else template_keys(wl))
_PODS_BY_TEMPLATE = Index(
    POD, lambda pod: {(pod.meta.namespace, each.template) for each in pod.resource_claims}
)
_TEMPLATES_BY_SPEC = Index(RESOURCE_CLAIM_TEMPLATE, lambda template: [template.spec])
_RESOURCE_CLAIMS_BY_SPEC = Index(RESOURCE_CLAIM, lambda claim: [claim.spec])
_TOLERATED = DeviceCause.UNMAPPED, DeviceCause.SHARED
_UNWATCHED = {
    Unwatched.NO_CRD: "the cluster does not serve {0.api_version}, new in Kubernetes 1.34",
    Unwatched.NO_RIGHT: "pykueue may not list and watch {0.plural}: apply its current manifests",
    Unwatched.NOT_LISTED: "pykueue has not yet read all {0.plural}",
}


def device_kinds(settings: Settings) -> tuple[AnyKind, ...]:
    """Return the kinds that must be watched. A cluster need not serve them.

    Without mappings, the classes only tell why no node lists some resource that has a quota.
    """
    if settings.device_mappings:
        return DEVICE_KINDS
    return (DEVICE_CLASS,) if extended_resources.is_enabled(settings) else ()


class DeviceDemands:
    """The devices that Workloads ask for. `plain` gives a Workload's demand without them."""

    def __init__(
        self,
        plain: Callable[[Workload], Iterable[EffectiveRequests]],
        settings: Settings,
        view: View,
    ) -> None:
        self._plain, self._settings, self._view = plain, settings, view
        self.extended = ExtendedResources(settings, view)
        self.inventory = Inventory(view)
        self._charges = ClaimCharges(settings, self.inventory, view)
        self._waiting = WaitingPods(view)
        self._unwatched = ""  # why the store may lack objects that a charge depends on

    def added_to(
        self, demand: EffectiveRequests, pod_set: PodSet, workload: Workload
    ) -> EffectiveRequests:
        """Return a pod set's demand with its devices."""
        demand = self.with_extended_resources(demand)
        if not (demand.resource_claims or self._waiting.of(workload.meta.key)):
            return demand
        charge = self.of_templates(demand, workload) | self.of_waiting(demand, pod_set, workload)
        return _with_charge(demand, charge)

    def has_resource_claims(self, workload: Workload) -> bool:
        """Return whether a Workload's pod sets have any, or its waiting pods."""
        stated = any(each.resource_claims for each in self._plain(workload))
        return stated or bool(self._waiting.of(workload.meta.key))

    def with_extended_resources(self, demand: EffectiveRequests) -> EffectiveRequests:
        """Return a demand in which the extended resources of mapped classes are devices."""
        extended = self.extended
        if not (self._settings.device_mappings and self._view.all(DEVICE_CLASS)):
            return demand
        classes = {name: extended.class_of(name) for name, n in demand.node.items() if n > 0}
        mapped = self._settings.device_mappings
        backed = {name: each for name, each in classes.items() if each and each in mapped}
        if not backed:
            return demand
        names = {each: name for each in backed if (name := extended.mapped_name(each))}
        charge = DeviceCharge({}, next(filter(None, map(extended.fault, backed)), None))
        node = dict(demand.node)
        for name, device_class in backed.items():
            if not extended.nodes_with(name):  # It can then only come from a driver.
                charge += DeviceCharge({}, on_node={class_resource(device_class): node.pop(name)})
        demand = demand._replace(quota=renamed(demand.quota, demand.node, names), node=node)
        return _with_charge(demand, charge)

    def of_templates(self, demand: EffectiveRequests, workload: Workload) -> DeviceCharge:
        """Return the charge for the ResourceClaims that a new pod of a pod set would get."""
        namespace = workload.meta.namespace
        return sum((self._of_entry(namespace, each) for each in demand.resource_claims), NO_DEVICES)

    def of_waiting(
        self, demand: EffectiveRequests, pod_set: PodSet, workload: Workload
    ) -> DeviceCharge:
        """Return the charge that covers the ResourceClaims of any waiting pod of a pod set."""
        charge, stated = NO_DEVICES, {each.name for each in demand.resource_claims}
        for pod in self._waiting.of(workload.meta.key):
            if len(workload.pod_sets) == 1 or pod.role == pod_set.name:
                charge |= self._of_pod(workload.meta.namespace, pod, stated)
        return charge

    def charge_in_slot(
        self, workload: Workload, requests: Amounts, assignment: PodSetAssignment
    ) -> Amounts:
        """Return what a live pod's requests are charged, if it takes a slot of this assignment."""
        if not self._settings.device_mappings:
            return quota_requests(requests, self._settings)
        demands = zip(workload.pod_sets, self._plain(workload), strict=True)
        stated = next((demand.node for each, demand in demands if each.name == assignment.name), {})
        return self.extended.charge_in_slot(requests, assignment.usage, stated)

    def changed(self, kind: AnyKind, old: Record | None, new: Record | None) -> list[Workload]:
        """Take in a change that the store already shows, and return the Workloads it may affect."""
        if not self._settings.device_mappings:
            return []
        if kind is NODE:
            return self._requesting(self._first_or_last_listed(old, new))
        if kind is POD or kind in DEVICE_KINDS:
            keys = dict.fromkeys(self._affected(kind, old, new))
            return [
                workload for key in yielding(keys) if (workload := self._view.get(WORKLOAD, key))
            ]
        return []

    def watches_changed(self) -> list[Workload]:
        """Take in that a kind has come or ceased to be watched, and return those it may affect.

        A part of the ResourceSlices could give too low a charge, so none is given without all.
        """
        causes = ((kind, self._view.unwatched(kind)) for kind in device_kinds(self._settings))
        before = self._unwatched
        self._unwatched = next((_UNWATCHED[why].format(kind) for kind, why in causes if why), "")
        if self._unwatched == before or not self._settings.device_mappings:
            return []
        unfinished = (each for each in yielding(self._view.all(WORKLOAD)) if not each.is_finished)
        return list(filter(self.has_resource_claims, unfinished))

    def _affected(self, kind: AnyKind, old: Any, new: Any) -> Iterator[Key]:
        record = new or old
        if kind is POD:
            yield from self._waiting.update(record.meta.uid, new)
        elif kind is RESOURCE_CLAIM:
            for pod in () if old and new else pods_with(record, self._view):
                yield from self._waiting.update(pod.meta.uid, pod)
        elif kind is RESOURCE_CLAIM_TEMPLATE:
            if not same_but_for_meta(old, new):
                yield from self._using_template(record)
        elif kind is RESOURCE_SLICE:
            yield from self._using(
                self._charges.selections_changed(self.inventory.changed(old, new))
            )
        elif not same_but_for_meta(old, new):
            yield from self._using(self._charges.class_changed(record.meta.name))
            names = {
                each.extended_resource for each in (old, new) if each and each.extended_resource
            }
            requesting = self._requesting({*names, class_resource(record.meta.name)})
            yield from (workload.meta.key for workload in requesting)

    def _of_pod(self, namespace: str, pod: WaitingPod, stated: Collection[str]) -> DeviceCharge:
        """Return a waiting pod's charge. An entry that its pod set lacks may have been injected.

        Such an entry counts as a sidecar does, so a class without quota keeps no pod from starting.
        """
        total = NO_DEVICES
        for entry, spec in pod.claims:
            charge = self._of_entry(namespace, entry, spec)
            if entry.name not in stated and charge.fault and charge.fault.cause in _TOLERATED:
                charge = charge._replace(fault=None)
            total += charge
        return total

    def _of_entry(
        self, namespace: str, entry: PodResourceClaim, spec: ResourceClaimSpec | None = None
    ) -> DeviceCharge:
        """Return the charge for one entry of `resourceClaims`. `spec` overrides its template's."""
        if not self._settings.enabled("KueueDRAIntegration"):
            rejects = self._settings.enabled("KueueDRARejectWorkloadsWhenDRADisabled")
            charge = DeviceCharge({}, DeviceFault(DeviceCause.DISABLED)) if rejects else NO_DEVICES
        elif entry.template is None and spec is None:
            charge = DeviceCharge({}, DeviceFault(DeviceCause.SHARED))
        elif not self._settings.device_mappings:
            charge = DeviceCharge({}, DeviceFault(DeviceCause.NO_MAPPINGS))
        elif self._unwatched:
            charge = DeviceCharge({}, DeviceFault(DeviceCause.UNWATCHED, detail=self._unwatched))
        elif spec:
            charge = self._charges.of(spec)
        elif template := self._view.get(RESOURCE_CLAIM_TEMPLATE, (namespace, entry.template or "")):
            charge = self._charges.of(template.spec)
        else:
            charge = DeviceCharge({}, DeviceFault(DeviceCause.NO_TEMPLATE))
        if charge.fault is None:
            return charge
        kind, name = RESOURCE_CLAIM_TEMPLATE.name, entry.template
        if name is None:
            kind, name = RESOURCE_CLAIM.name, entry.resource_claim or ""
        elif spec:
            kind = "a pod's ResourceClaim from " + kind
        return charge._replace(fault=charge.fault._replace(kind=kind, name=name, entry=entry.name))

    def _using(self, specs: Iterable[ResourceClaimSpec]) -> Iterator[Key]:
        for spec in specs:
            for template in yielding(self._view.find(_TEMPLATES_BY_SPEC, spec)):
                yield from self._using_template(template)
            for claim in yielding(self._view.find(_RESOURCE_CLAIMS_BY_SPEC, spec)):
                yield from filter(
                    None, map(self._waiting.workload_of, pods_with(claim, self._view))
                )

    def _using_template(self, template: ResourceClaimTemplate) -> Iterator[Key]:
        for workload in yielding(self._view.find(WORKLOADS_BY_TEMPLATE, template.meta.key)):
            yield workload.meta.key
        pods = yielding(self._view.find(_PODS_BY_TEMPLATE, template.meta.key))
        yield from filter(None, map(self._waiting.workload_of, pods))

    def _first_or_last_listed(self, old: Any, new: Any) -> set[str]:
        """Return the resources of DeviceClasses that a node is the first or the last to list."""
        if not self._view.all(DEVICE_CLASS) or (old and new and old.allocatable == new.allocatable):
            return set()
        before, after = (set(listed_resources(node)) if node else set() for node in (old, new))
        return {
            name
            for name in before ^ after
            if self.extended.class_of(name) and self.extended.nodes_with(name) == (name in after)
        }

    def _requesting(self, resources: Collection[str]) -> list[Workload]:
        """Return the unfinished Workloads whose pods request one of these resources."""
        if not resources:
            return []
        return [
            workload
            for workload in yielding(self._view.all(WORKLOAD))
            if not workload.is_finished
            and any(not each.node.keys().isdisjoint(resources) for each in self._plain(workload))
        ]


def _with_charge(demand: EffectiveRequests, charge: DeviceCharge) -> EffectiveRequests:
    return demand._replace(
        quota=_sum(demand.quota, charge.amounts),
        node_devices=_sum(demand.node_devices, charge.on_node),
        device_fault=demand.device_fault or charge.fault,
    )


def _sum(amounts: Amounts, more: Amounts) -> Amounts:
    if not (amounts and more):
        return amounts or more
    return {**amounts, **{name: amounts.get(name, 0) + amount for name, amount in more.items()}}
