"""The contract between the engine and the code that it runs.

This package has types and small helpers, and decides nothing. It lets the scheduler, the lifecycle,
the integrations and the controllers work together without importing the engine. Start with
`reconciler.py`.

- `reconciler.py`: what a reconciler is asked, and the `Plan` that it returns.
- `view.py`: read access to the engine's copy of the watched objects.
- `ordering.py`: the first few records of a large group, without a pass over it.
- `requests.py`: the writes, reads and events of a plan, and their results.
- `decisions.py`: what the scheduler tells the lifecycle and the queues' status.
- `owner.py`: what an integration tells the lifecycle about a Workload's job.
- `observer.py`: what the engine tells metrics and logs.
"""
