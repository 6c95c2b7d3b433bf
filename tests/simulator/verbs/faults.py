"""Steps that let time pass, and steps that make things go wrong."""

from tests.simulator.steps import verb

FATES = ("conflict", "refused", "lost", "timeout", "late", "expired", "crash")
BUGS = ("cycle", "judging", "intake", "nodes")


@verb
def run(world, rounds=1):
    for _ in range(rounds):
        world.run_round()


@verb
def wait(world, seconds):
    world.server.now += seconds


@verb
def stall(world, actor):
    """Leave an actor out of the rounds. A controller plans first, so its calls go out of date."""
    world.stalled.add(actor)
    if actor in world.controllers:
        world.controllers[actor].look()


@verb
def resume(world, actor):
    world.stalled.discard(actor)


@verb
def silence(world, operator, state="on"):
    """Take a controller down. Unlike a stall, this outlasts the end of the faults."""
    controller = world.controllers[operator]
    controller.is_silent, controller.dirty = state == "on", True
    controller.planned_calls.clear()


@verb
def nudge(world, actor):
    world.nudge(actor)


@verb
def sabotage(world, kind, *fates):
    """The next requests about a kind meet these fates. `ok` lets one through.

    conflict  someone else writes to the object just before
    refused   the API server turns it down
    lost      it times out, and never arrives
    timeout   it times out, but has succeeded
    late      it times out, and arrives at the next `land`
    expired   a webhook hangs until the API server gives up, and then it is like `late`, briefly
    crash     it succeeds, and the manager dies before its next request arrives
    """
    world.manager.sabotage[kind].extend(None if fate == "ok" else fate for fate in fates)


@verb
def bug(world, *places):
    """The scheduler raises, the next time that it gets to each of these places.

    cycle    after a cycle that has decided something, with no object to blame
    judging  the same, while it works on a Workload
    intake   after it has taken in a change to a Workload
    nodes    the same, for a Node or a Pod
    """
    world.manager.bugs.extend(places)


@verb
def land(world):
    """Let the writes that were sabotaged as `late` or `expired` reach the server."""
    world.manager.land_late_writes()


@verb
def relist(world, kind):
    world.manager.relist(kind)


@verb
def crash(world):
    """Restart the manager. The Lease outlasts every write, so those in flight never arrive."""
    world.manager.start()


@verb
def failover(world):
    """Hand over to a standby, which knows only what the watches have delivered."""
    world.manager.start(standby=True)


@verb
def webhooks(world, state):
    world.outage = state == "off"
