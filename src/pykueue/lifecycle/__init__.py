"""Decides the next write to a Workload: its status, its finalizer, its deactivation or deletion.

This is the logic of Kueue's Workload controller, as pure functions that do no I/O and read no
clock. `controllers/workloads.py` gathers their inputs, and the engine sends the write.

Start with `step.py`, which has the entry point and the order of the rules. The rules are grouped by
subject in `quota.py`, `checks.py`, `eviction.py`, `readiness.py`, `time_limit.py` and `pending.py`.
They all edit a `StatusBuilder` (`status_builder.py`), and `status_write.py` turns the result into a
request.
"""
