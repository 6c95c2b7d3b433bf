"""What the published devices cost: their memory, and the selectors over them."""

import time
import tracemalloc
from functools import partial

import orjson

from pykueue.api.device_selectors import compile_selector
from pykueue.api.device_selectors.verdicts import Outcome
from pykueue.api.kinds import RESOURCE_SLICE
from tests.api.device_selectors.hostile import HOSTILE, largest_judged
from tests.benchmarks.turn_timer import longest_turn
from tests.device_slices import (
    GPU,
    NVIDIA,
    Published,
    gpus,
    gpus_and_partitions,
    resource_slice,
    uuid_of,
)

_CLASS = f"device.driver == '{NVIDIA}' && {GPU}.type == 'gpu'"


def _at_least(mebibytes):
    return f"device.capacity['{NVIDIA}'].memory.compareTo(quantity('{mebibytes}Mi')) >= 0"


def _pinned(node):
    return f"{GPU}.uuid == '{uuid_of(node, 0)}'"


def _timed(work):
    """Return the milliseconds that some work takes, and those of its longest turn."""
    began = time.process_time()
    turn = longest_turn(work)
    return (time.process_time() - began) * 1e3, turn


def _publish(nodes, devices):
    """Return an inventory that has been loaded, and the bytes that it needs for each device."""
    texts = [orjson.dumps(resource_slice(f"node-{node}", devices(node))) for node in range(nodes)]
    tracemalloc.start()
    published = Published()
    for text in texts:
        published.put(orjson.loads(text))
    count = published.select(()).matches.count
    size, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return published, size / count


def _selections(scale, nodes, devices):
    nodes = max(2, int(nodes * scale))
    compile_selector("true")  # This loads the library.
    published, size = _publish(nodes, devices)
    figures, turns, held = {"bytes for each device": size}, [], []

    def measure(name, work):
        figures[f"ms for {name}"], turn = _timed(work)
        turns.append(turn)

    def select(*expressions):
        held.extend(published.select((_CLASS, each), NVIDIA, "memory") for each in expressions)

    measure("a first selection by memory", partial(select, _at_least(1)))
    measure("a first selection by uuid", partial(select, _pinned(0)))
    measure("a pattern over every uuid", partial(select, f"{GPU}.uuid.matches('^GPU-')"))
    assert [each.matches.count for each in held] == [8 * nodes, 1, 8 * nodes]

    held.clear()
    select(*map(_at_least, range(90)), *map(_pinned, range(10)))
    record = published.parse(resource_slice("new", devices(nodes)))
    measure("a new slice, with 100 selections", lambda: published.store.put(RESOURCE_SLICE, record))
    assert held[0].matches.count == 8 * nodes + 8

    many = range(max(2, int(1000 * scale)))
    measure("1,000 distinct selections", partial(select, *(_at_least(100 + n) for n in many)))
    assert not any(each.matches.unjudged for each in held)
    costly = (f"{GPU}.uuid.matches('(.*{n}){{20}}')" for n in many)
    measure("1,000 costly selections", partial(select, *costly))
    return figures | {"ms for the longest turn": max(turns)}


def hostile_selectors(scale):
    """Compile and evaluate each kind of hostile expression, as large as is allowed and larger."""

    def judge(expression):
        began = time.process_time()
        outcome = compile_selector(expression).judge(())[0].outcome
        return (time.process_time() - began) * 1e3, outcome

    kinds = list(HOSTILE.values())[: max(1, int(len(HOSTILE) * scale))]
    judged = [judge(largest_judged(make, size)) for make, size in kinds]
    refused = [judge(make(size)) for make, size in kinds]
    assert all(outcome is Outcome.UNJUDGED for _, outcome in refused)
    return {
        "ms for the costliest that is judged": max(ms for ms, _ in judged),
        "ms for the costliest that is not": max(ms for ms, _ in refused),
    }


CASES = {
    "gpus": partial(_selections, nodes=1000, devices=gpus),  # 8,000 devices
    "partitions": partial(_selections, nodes=962, devices=gpus_and_partitions),  # 100,000
    "hostile_cel": hostile_selectors,
}
