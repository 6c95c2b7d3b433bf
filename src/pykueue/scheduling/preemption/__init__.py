"""Choosing the Workloads to evict so that a pending one fits.

`search.py` has what every search shares. `classic.py` and `fair.py` decide which candidate to take
next, without fair sharing and with it.
"""
