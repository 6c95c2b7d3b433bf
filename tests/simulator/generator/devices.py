"""Draw the claim templates, DeviceClasses and ResourceSlices that every fifth history has."""

from tests.simulator import raw
from tests.simulator.steps import step

_TEMPLATES = ("gear", "tool")
_MODEL = "big"


def first_steps(setup):
    steps = [step("device-class", "gpu", extended=setup.maybe(0.6, "on"))]
    steps += [step("device-class", "tpu"), step("device-class", "partition")]
    steps += [
        step("publish", "basic", setup.pick([1, 2, 4]), on=host) for host in setup.device_hosts
    ]
    steps.append(step("publish", _MODEL, setup.pick([0, 1, 2]), on=setup.device_hosts[0]))
    return steps + [_template(setup, key) for key in _keys(setup) if setup.random.random() < 0.8]


def _keys(setup):
    namespaces = dict.fromkeys(raw.split(work)[0] for work in setup.works)
    return [raw.qualified(namespace, name) for namespace in namespaces for name in _TEMPLATES]


def _template(setup, key):
    """Selectors and partitions are rare, since CEL is slow. No mapping has the class `fpga`."""
    of = setup.maybe(0.25, setup.pick(["tpu", "partition", "fpga"]))
    count = setup.pick([1, 1, 1, 2, 2, 3])
    return step("claim-template", key, count, of=of, model=setup.maybe(0.12, _MODEL))


def work_options(setup):
    claims = setup.pick([None, "gear", "gear", "gear", "tool", "gear,tool"])
    return {"gpus": None, "claims": claims, "cards": setup.maybe(0.2, 1)}


def draw(setup):
    """Return a change of a template, a class or a slice. Often a pod is replaced meanwhile."""
    steps = setup.pick([_replace, _race, _flicker, _remove, _edit_class, _publish])(setup)
    if setup.random.random() < 0.4:
        loss = step("delete-pod", setup.pick(setup.works), setup.random.randrange(4))
        steps.insert(setup.random.randint(0, len(steps)), loss)
    return [*steps, step("run", setup.pick([0, 1, 2, 6]))]


def _replace(setup):
    return [_template(setup, setup.pick(_keys(setup)))]


def _claiming(setup):
    """Return some work, the key of a template for one device, and the steps that make both."""
    work, name = setup.pick(setup.works), setup.pick(_TEMPLATES)
    key, submit = raw.qualified(raw.split(work)[0], name), setup.submit(work)
    submit = submit._replace(options=submit.options | {"claims": name})
    return work, key, [step("claim-template", key, 1), submit]


def _race(setup):
    """A template grows just as work is admitted or started."""
    _, key, steps = _claiming(setup)
    return [*steps, step("run", setup.random.randint(1, 4)), step("claim-template", key, 2)]


def _flicker(setup):
    """A pod is made while a template is larger, which the manager may never see."""
    work, key, steps = _claiming(setup)
    watch = "watch:ResourceClaimTemplate"
    steps += [step("run", 8), step("stall", watch), step("claim-template", key, 3)]
    steps += [step("delete-pod", work, 0, "Force"), step("run", 4), step("claim-template", key, 1)]
    return [*steps, step("relist", "ResourceClaimTemplate"), step("resume", watch)]


def _remove(setup):
    key = setup.pick(_keys(setup))
    return setup.for_a_while(step("remove", "ResourceClaimTemplate", key), _template(setup, key))


def _edit_class(setup):
    name = setup.pick(["gpu", "gpu", "tpu", "fpga"])
    edit = step("device-class", name, extended=setup.maybe(0.6, "on"))
    if setup.random.random() < 0.7:
        return [edit]
    return setup.for_a_while(step("remove", "DeviceClass", name), edit)


def _publish(setup):
    model, host = setup.pick([_MODEL, _MODEL, "basic"]), setup.pick(setup.device_hosts)
    publish = step("publish", model, setup.pick([1, 2, 3]), on=host)
    if setup.random.random() < 0.5:
        return [publish]
    name = f"{model}-{host}" if host else model
    return setup.for_a_while(step("remove", "ResourceSlice", name), publish)
