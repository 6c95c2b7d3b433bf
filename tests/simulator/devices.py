"""Count the devices of dynamic resource allocation, on raw objects and without CEL.

The Configuration of a history maps three classes to the resource `raw.GPU`: those in `WHOLE`, and
`PARTITIONS`, whose devices are charged by a counter. A pod asks for devices by a claim template, or
by the extended resource `raw.CARD` while a class has that name.

`source` is the server, or what the manager has seen of it.
"""

from collections import Counter

from tests.simulator import raw

API = "resource.k8s.io/v1"
DRIVER = "gpu.example.com"
WHOLE, PARTITIONS = ("gpu", "tpu"), "partition"
COUNTER, SIZES = "slices", {"basic": 1, "big": 2}  # how much of the counter each model consumes
KINDS = ("DeviceClass", "ResourceClaim", "ResourceClaimTemplate", "ResourceSlice")


def selector(model):
    """Return the only kind of selector that histories have."""
    return {"cel": {"expression": f"device.attributes['{DRIVER}'].model == '{model}'"}}


def least_demand(template, workload, source):
    """Return what a pod that is made now would be charged. A missing template counts as nothing."""
    claim_templates = filter(None, _claim_templates(template, workload, source))
    return _with_claims(template, [each["spec"]["spec"] for each in claim_templates], source)


def most_demand(template, workload, source):
    """Return the same, but no less than any waiting pod of the work has already claimed."""
    most = least_demand(template, workload, source)
    for pod in _waiting_pods(workload, source):
        most |= _with_claims(template, _specs(pod, source), source)
    return most


def demand_of_pod(pod, source):
    return _with_claims(pod, _specs(pod, source), source)


def more_quota(workload, pod_set, source, count):
    """Return the most that `count` more pods can need. An admission keeps its size of slot."""
    if raw.at(raw.assignments(workload).get(pod_set["name"]), "count"):
        return raw.times(count, raw.slot(workload, pod_set["name"]))
    return raw.times(count, most_demand(pod_set["template"], workload, source))


def is_countable(workload, source):
    """Return whether every claim template of a Workload exists, and asks for what can be had."""
    templates = claim_templates_of(workload, source)
    return all(each and _can_be_had(each["spec"]["spec"], source) for each in templates)


def is_surely_countable(workload, source):
    """Return the same, and whether what the waiting pods have already claimed can be had too."""
    claimed = _waiting_claims(workload, source)
    return is_countable(workload, source) and all(_can_be_had(each, source) for each in claimed)


def claim_templates_of(workload, source):
    """Return a Workload's claim templates, with None for each that is missing."""
    templates = (each["template"] for each in workload["spec"]["podSets"])
    return [each for template in templates for each in _claim_templates(template, workload, source)]


def exceeds(asked, workload, role):
    """Return whether a pod asks for more devices than its slot has, under whichever name.

    A class may come or go after an admission, and a pod has not grown by that.
    """
    slot = raw.slot(workload, role)
    return asked[raw.GPU] + asked[raw.CARD] > slot[raw.GPU] + slot[raw.CARD]


def has_grown(workload, source):
    """Return whether the new pods of a Workload with quota would get more than it is charged."""
    return any(
        exceeds(least_demand(template, workload, source), workload, role)
        for role, template in _admitted_templates(workload)
    )


def may_have_grown(workload, source):
    """A class that is not mapped has no quota, so any device of it is more than is charged."""
    specs = [each["spec"]["spec"] for each in filter(None, claim_templates_of(workload, source))]
    return not all(map(_is_mapped, specs + _waiting_claims(workload, source))) or any(
        most_demand(template, workload, source) - raw.slot(workload, role)
        for role, template in _admitted_templates(workload)
    )


def has_partitions(pod, source):
    requests = (request for spec in _specs(pod, source) for request in _requests(spec))
    return any(each["deviceClassName"] == PARTITIONS for each in requests)


def per_node(source):
    """Return how many devices each node publishes, or nothing if some are of no single node."""
    published = Counter()
    for each in source.all("ResourceSlice"):
        published[each["spec"].get("nodeName")] += len(each["spec"]["devices"])
    return Counter() if published[None] else +published


def is_sure_to_find(workload, source):
    """Return whether a Workload's pods find their devices on any node that has room for them."""
    templates = (each["template"] for each in workload["spec"]["podSets"])
    return not (per_node(source) and any(map(raw.may_use_devices, templates)))


def claimed_by_class(template, owner, source):
    """Return how many devices of each class a new pod would claim."""
    found = filter(None, _claim_templates(template, owner, source))
    return _by_class(each["spec"]["spec"] for each in found)


def held_by_class(pod, source):
    return _by_class(_claims(pod, source).values())


def _by_class(claim_specs):
    requests = (request for spec in claim_specs for request in _requests(spec))
    return sum((Counter({each["deviceClassName"]: each["count"]}) for each in requests), Counter())


def held(pod, workload, source):
    """Return a pod's requests with the devices of its ResourceClaims, by its Workload's names.

    No model allocates devices, so the size of a pod's partitions is unknown, and they are left out.
    """
    taken = raw.requests(pod)
    if raw.CARD in taken and not any(raw.CARD in pair for pair in raw.charge(workload)):
        taken[raw.GPU] += taken.pop(raw.CARD)
    claimed = held_by_class(pod, source)
    return taken + Counter({raw.GPU: 1000 * sum(claimed[each] for each in WHOLE)})


def _with_claims(template, claim_specs, source):
    asked = raw.requests(template)
    if raw.CARD in asked and _card_class(source) in WHOLE:
        asked[raw.GPU] += asked.pop(raw.CARD)
    claimed = sum(_charged(request, source) for spec in claim_specs for request in _requests(spec))
    return asked + Counter({raw.GPU: claimed})


def _admitted_templates(workload):
    roles = (role for role, given in raw.assignments(workload).items() if given["count"])
    roles = (role for role in roles if raw.pod_sets(workload)[role]["count"])
    return [(role, raw.pod_sets(workload)[role]["template"]) for role in roles]


def _waiting_pods(workload, source):
    """Return the gated pods with claims that are, or ask to be, a Workload's. A job's has none."""
    if raw.at(raw.controller(workload), "kind") in raw.JOB_KINDS:
        return []
    return [
        pod
        for pod in source.all("Pod")
        if raw.resource_claims(pod) and raw.gates(pod)
        if raw.work(pod) == raw.work(workload)
        or raw.key(workload) in (raw.group_key(pod), raw.beside(pod, raw.label(pod, raw.PREBUILT)))
    ]


def _waiting_claims(workload, source):
    return [spec for pod in _waiting_pods(workload, source) for spec in _specs(pod, source)]


def _specs(pod, source):
    """Return what a pod gets: its ResourceClaims, and its templates for those not yet made."""
    made = _claims(pod, source)
    pairs = zip(raw.resource_claims(pod), _claim_templates(pod, pod, source), strict=True)
    specs = (made.get(entry["name"]) or raw.at(found, "spec", "spec") for entry, found in pairs)
    return list(filter(None, specs))


def _claims(pod, source):
    """Return the specs of a pod's ResourceClaims, by the pod's own names for them."""
    found = {
        each["name"]: source.get("ResourceClaim", raw.beside(pod, each["resourceClaimName"]))
        for each in pod["status"].get("resourceClaimStatuses") or ()
    }
    return {name: claim["spec"] for name, claim in found.items() if claim}


def _claim_templates(template, owner, source):
    names = (each["resourceClaimTemplateName"] for each in raw.resource_claims(template))
    return [source.get("ResourceClaimTemplate", raw.beside(owner, name)) for name in names]


def _requests(claim_spec):
    return [each["exactly"] for each in claim_spec["devices"]["requests"]]


def _charged(request, source):
    """A request for partitions may get any that matches, so it is charged for the largest."""
    if request["deviceClassName"] == PARTITIONS:
        sizes = (SIZES[model] for model in _matching_models(request, source))
        return 1000 * request["count"] * max(sizes, default=0)
    return 1000 * request["count"] if request["deviceClassName"] in WHOLE else 0


def _can_be_had(claim_spec, source):
    """Whole devices without a selector need not exist yet, since an autoscaler may add them."""
    return _is_mapped(claim_spec) and all(
        len(_matching_models(request, source)) >= request["count"]
        for request in _requests(claim_spec)
        if "selectors" in request or request["deviceClassName"] == PARTITIONS
    )


def _is_mapped(claim_spec):
    return all(each["deviceClassName"] in (*WHOLE, PARTITIONS) for each in _requests(claim_spec))


def _matching_models(request, source):
    """Return the model of each published device that a request could get."""
    if not source.get("DeviceClass", request["deviceClassName"]):
        return []
    published = (d for each in source.all("ResourceSlice") for d in each["spec"]["devices"])
    models = (device["attributes"]["model"]["string"] for device in published)
    return [model for model in models if request.get("selectors") in (None, [selector(model)])]


def _card_class(source):
    """Return the name of the class that stands for `raw.CARD`: the newest, and then the first."""
    classes = [c for c in source.all("DeviceClass") if c["spec"].get("extendedResourceName")]
    ranks = [(-raw.moment(c["metadata"]["creationTimestamp"]), raw.name(c)) for c in classes]
    return min(ranks)[1] if ranks else None
