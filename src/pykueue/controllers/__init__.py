"""The reconcilers of Kueue's own kinds, and the link between the store and the scheduler.

The scheduler, the lifecycle and the integrations do not know of each other. This package brings
them together. Start with `scheduler_sync.py`, which follows a decision from the cycle to the API
server, and then read `workloads.py`.

- `scheduler_sync.py` keeps the scheduler up to date. It uses `demands.py` for what pods will
  request, and `quarantine.py` after a bug.
- `workloads.py` writes the status of Workloads. `failed_evictions.py` adds to its messages.
- `queues.py` and `queue_status.py` write the status of queues and cohorts.
- `in_use.py`, `priority_values.py` and `unserved_checks.py` are small reconcilers, and good
  examples for a new one.
- `live_pods/` compares the pods that really run with what was admitted.

The reconcilers of jobs and pods are in `integrations/`.
"""
