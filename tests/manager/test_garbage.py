import gc
import weakref

import pytest

from pykueue.manager import garbage
from pykueue.manager.garbage import MAX_UNFROZEN, Collector


class Circle:
    def __init__(self):
        self.itself = self


@pytest.fixture(autouse=True)
def _as_in_the_manager(monkeypatch):
    monkeypatch.setattr(garbage, "CPU_SECONDS_BETWEEN_COUNTS", 0)
    thresholds = gc.get_threshold()
    garbage.take_over_collection()
    yield
    gc.set_threshold(*thresholds)
    gc.unfreeze()


def test_few_objects_stay_unfrozen_while_new_records_replace_old_ones():
    collector, records = Collector(lambda: 0), [[] for _ in range(10 * MAX_UNFROZEN)]
    collector.step()
    for start in range(0, len(records), 1000):
        records[start : start + 1000] = [[] for _ in range(1000)]
        collector.step()
        assert len(gc.get_objects()) < MAX_UNFROZEN + 1100


def test_circles_that_are_garbage_are_collected_and_not_frozen():
    circle = weakref.ref(Circle())
    survivors = [[] for _ in range(MAX_UNFROZEN + 1)]
    collector = Collector(lambda: 0)
    collector.step()
    later_circle = weakref.ref(Circle())
    collector.step()
    assert circle() is None and later_circle() is None
    assert len(gc.get_objects()) < len(survivors) / 10


def test_a_growing_table_of_plain_keys_is_frozen_too():
    collector, table, records = Collector(lambda: 0), {}, []
    for step in range(8):
        records += ([] for _ in range(MAX_UNFROZEN + 1))
        table["namespace", str(step)] = None
        collector.step()
    table["namespace", str(len(records))] = None
    assert not any(each is table for each in gc.get_objects())


@pytest.mark.parametrize(
    ("memory", "stored", "collected"),
    [(105, 1000, False), (120, 1200, False), (120, 1050, True), (120, 10, True)],
)
def test_frozen_circles_are_collected_if_the_store_does_not_explain_the_memory(
    monkeypatch, memory, stored, collected
):
    circle = Circle()
    gc.freeze()
    circle = weakref.ref(circle)
    now = {}
    monkeypatch.setattr(garbage, "peak_memory", lambda: now["memory"])
    collector = Collector(lambda: now["stored"])
    for figures in ({"memory": 100, "stored": 1000}, {"memory": memory, "stored": stored}):
        now |= figures
        collector.check_for_leak()
    assert (circle() is None) == collected
