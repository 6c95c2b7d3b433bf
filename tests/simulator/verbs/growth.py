"""Steps in which the cluster makes pods larger than their templates. This is not tampering."""

from tests.simulator import raw
from tests.simulator.cluster.server import patch
from tests.simulator.steps import verb
from tests.simulator.verbs.tampering import running_pods, with_cpu
from tests.simulator.verbs.users import nth


@verb
def sidecars(world, state="on"):
    """Add a container to each new pod, as a webhook that runs after the manager's would."""
    world.injects_sidecars = state == "on"


@verb
def autoscale(world, work, index=0):
    """Resize a running pod in place by half a CPU, or back again."""
    for pod in nth(running_pods(world, work), index):
        millis = raw.millis(pod["spec"]["containers"][0]["resources"]["requests"]["cpu"])
        millis += -500 if millis % 1000 else 500
        world.do(patch(pod, {"spec": with_cpu(pod, millis)}, "resize"), raw.AUTOSCALER)
