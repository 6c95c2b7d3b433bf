"""Draw what happens around the ProvisioningRequest check, which every fifth history has."""

from tests.simulator import raw
from tests.simulator.cluster.autoscaler import ESTIMATES, FAILS, PROVIDES
from tests.simulator.steps import step
from tests.simulator.verbs.users import sort_of

KINDS = ("ProvisioningRequest", "PodTemplate")
GATE = "CleanupProvisioningRequestsOnEviction"
# The long pause outlasts the faults, so that the cluster comes to rest in the middle of it.
_PAUSES = (1, 1, 5, 20, 100_000)


def first_steps(setup):
    mode = setup.pick([PROVIDES, PROVIDES, PROVIDES, ESTIMATES])
    return [_config(setup), step("admission-check", raw.CAPACITY), step("autoscaler", mode)]


def _config(setup):
    pick, maybe = setup.pick, setup.maybe
    return step(
        "request-config",
        of=maybe(0.3, "spot"),
        retries=pick([0, 1, 1, 2]),
        pause=pick(_PAUSES),
        only=maybe(0.4 if setup.has_gpus else 0.05, "gpus"),
        merge=maybe(0.5, pick(["templates", "needs"])),
        zone=maybe(0.3, pick(["north", "south"])),
        pin=maybe(0.4, "on"),
    )


def draw(setup, world):
    """Return steps about work that has a request, if there is any."""
    asking = [raw.work(each) for each in world.server.all("ProvisioningRequest")]
    work = setup.pick(asking or setup.works)
    choices = (
        _answer,
        _answer,
        _fail,
        _edit_config,
        _discard,
        _discard,
        _linger,
        _requeue,
        _requeue,
    )
    before = _with_open_request(setup, work) if setup.random.random() < 0.4 else []
    return [*before, *setup.pick(choices)(setup, work), step("run", setup.pick([0, 1, 2, 6]))]


def _with_open_request(setup, work):
    """The autoscaler is slow for a while, so that what follows often meets an open request."""
    slow = setup.for_a_while(step("autoscaler", ESTIMATES), step("autoscaler", PROVIDES))
    return [*slow, step("reactivate", work), setup.submit(work), step("run", setup.pick([3, 5, 8]))]


def _answer(setup, work):
    condition = setup.pick(["Provisioned", "BookingExpired", "BookingExpired", "CapacityRevoked"])
    answer = step("answer", work, condition, setup.random.randrange(2))
    if condition == "CapacityRevoked":
        return setup.for_a_while(answer, step("reactivate", work))
    return [step("answer", work, "Provisioned"), step("run", setup.pick([0, 1, 2])), answer]


def _fail(setup, work):
    """The autoscaler fails what is asked of it, perhaps until some of the pause has passed."""
    setup.undo_steps += [step("autoscaler", PROVIDES), step("reactivate", work)]
    steps = [step("autoscaler", FAILS), setup.submit(work), step("run", setup.pick([4, 10]))]
    return [*steps, step("wait", setup.pick([0, 1, 4, 21]))]


def _edit_config(setup, _):
    if setup.random.random() < 0.7:
        return [_config(setup)]
    gone = step("remove", "ProvisioningRequestConfig", raw.CAPACITY)
    return setup.for_a_while(gone, _config(setup))


def _discard(setup, work):
    how = setup.pick(["Background", "Background", "Foreground", "Orphan"])
    return [step("discard", work, setup.pick(KINDS), setup.random.randrange(2), how)]


def _linger(setup, work):
    kind = setup.pick(KINDS)
    steps = setup.for_a_while(step("linger", work, kind), step("linger", work, kind, "off"))
    return [*steps, *setup.pick([_requeue, _discard])(setup, work)]


def _requeue(setup, work):
    """The work loses its quota and gets it again, often within a second and on another flavor."""
    between = [step("run", setup.pick([2, 6, 10]))]
    if setup.random.random() < 0.4:
        between.append(setup.queue(setup.pick(setup.queues)))
    if sort_of(work) != "bare" and setup.random.random() < 0.4:
        return [step("pause", work), *between, step("pause", work, "off")]
    return [step("deactivate", work), *between, step("reactivate", work)]
