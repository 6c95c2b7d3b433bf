"""How fast `pykueue simulate` replays a made-up log, and how that grows with the log."""

import time

from tests.replay.rig import made_up, one_queue, simulate

JOBS, CAPACITY = 30_000, 100
POLICIES = {
    "BestEffortFIFO": {},
    "StrictFIFO": {"queueingStrategy": "StrictFIFO"},
    "reservations": {"annotations": {"reserve_after": "4h", "order": "ShortestFirst"}},
}


def _seconds(jobs, policy):
    text = made_up("--jobs", jobs, "--capacity", CAPACITY, "-o", "swf")
    began = time.process_time()
    report = simulate(one_queue(CAPACITY, **policy), text).report
    assert (report["jobs"], report["stranded"]) == (jobs, 0)
    return time.process_time() - began


def replay(scale):
    jobs, figures = max(10, int(JOBS * scale)), {}
    _seconds(1, {})  # This loads the modules and compiles the CRDs' rules.
    for name, policy in POLICIES.items():
        tenth, whole = _seconds(jobs // 10, policy), _seconds(jobs, policy)
        figures[f"s to replay {jobs:,} jobs under {name}"] = whole
        figures[f"times as long as a tenth of them under {name}"] = whole / tenth
    return figures


CASES = {"replay": replay}
