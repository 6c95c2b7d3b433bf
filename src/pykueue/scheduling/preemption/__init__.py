"""Choosing the Workloads to evict so that a pending one fits.

`search.py` has what every search shares. `classic.py` and `fair.py` decide which candidate to take
next, without fair sharing and with it. `borrowers.py` keeps the queues that they take from in
order, and `reach.py` foresees the searches that would fail. `protected.py` has what protection from
preemption means for a pending Workload, and `future.py` keeps room for one that waits for its end.
"""
