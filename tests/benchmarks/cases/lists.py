"""What it costs the manager to parse one page of a list, apart from the engine's work."""

import time
import tracemalloc

import orjson

from pykueue.api.kinds import POD
from pykueue.core.turns import yielding
from pykueue.manager.kube.client import Reply
from pykueue.manager.kube.pages import MAX_ANSWER_BYTES, Page
from tests.benchmarks.turn_timer import longest_turn
from tests.real_size import real_template


def _pod(run, templates):
    containers = [
        container
        for copy in range(templates)
        for container in real_template(f"{run}-{copy}")["spec"]["containers"]
    ]
    return {"metadata": {"name": f"p{run}"}, "spec": {"containers": containers}}


def _parse_largest_page(scale, templates):
    size = len(orjson.dumps(_pod(0, templates)))
    count = max(2, int(MAX_ANSWER_BYTES * scale / size))
    items = [_pod(run, templates) for run in range(count)]
    reply = Reply(200, orjson.dumps({"metadata": {"resourceVersion": "1"}, "items": items}))
    del items

    def parse():
        assert sum(1 for _ in yielding(Page(POD, count, reply))) == count

    began = time.process_time()
    turn = longest_turn(parse)
    seconds = time.process_time() - began
    tracemalloc.start()
    parse()
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    each = f"objects of {size >> 10} KiB"
    return {
        f"ms for the longest turn, with {each}": turn,
        f"ms for each MiB, with {each}": seconds * 1e3 / (len(reply.data) / 2**20),
        f"MiB beside the page's text, with {each}": peak / 2**20,
    }


def list_page(scale):
    """Parse the largest page that the manager accepts, of real objects and of very large ones."""
    return _parse_largest_page(scale, templates=1) | _parse_largest_page(scale, templates=18)


CASES = {"list_page": list_page}
