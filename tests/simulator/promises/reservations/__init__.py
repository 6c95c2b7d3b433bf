"""Check promise 9: a reservation is kept, and holds back no more than it needs.

The problem. A reservation is stored nowhere, so there is no object to compare a decision with. The
checks work out from the raw objects who has one, when it starts, and what it needs then.

The approach. The clusters are small, so nothing here is clever. Every *way* to run a Workload is
listed: each choice of flavors, and each placement on nodes. A `Forecast` says which of them fit at
each time when running work ends. The same figures are then asked two opposite questions:

- `admissions.py`, at each admission: does the reserved job still fit at its start?
- `held_back.py`, at rest: could this pending Workload, which fits, delay a reserved job at all?

`start_times.py` does not calculate. It lets the time pass, and sees whether the job starts.

The scheduler's search is greedy, and may miss a way that exists. So each way is either *sure* to be
found or merely possible, and a doubt always goes to the scheduler. An admission is judged by the
latest start that the job may have, and a wait by any.

For example, a queue of 4 CPUs runs a job of 2 until 10:00, and a job of 3 is overdue. An admission
of 2 CPUs until 10:05 breaks promise 9. If a job of 1 CPU is left waiting, that breaks promise 7.
"""
