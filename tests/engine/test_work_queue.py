from random import Random

import pytest

from pykueue.core.reconciler import Urgency
from pykueue.engine.work_queue import WorkQueue

URGENCIES = [urgency for urgency in Urgency if urgency < Urgency.QUEUE_STATUS]


@pytest.mark.parametrize("seed", range(20))
def test_items_come_in_order_however_often_they_move_to_a_higher_urgency_and_return(seed):
    random, queue, expected = Random(seed), WorkQueue(), {}
    for _ in range(500):
        urgency, item = random.choice(URGENCIES), (None, random.randrange(12))
        waiting = [each for each in expected if expected[each] is urgency]
        assert queue.has(urgency) == bool(waiting)
        if waiting and random.random() < 0.5:
            assert queue.pop(urgency) == waiting[0]
            del expected[waiting[0]]
            continue
        queue.add(item, urgency)
        if item not in expected or urgency < expected[item]:
            expected.pop(item, None)
            expected[item] = urgency
