"""Runs the scheduler and all reconcilers, without I/O and without a clock.

This package takes the place of controller-runtime's manager, cache and work queues. It decides when
things run and how requests are followed up. What to write is decided in the packages below it.
Start with `engine.py`.

- `store.py` has the latest known version of each watched object.
- `work_queue.py` orders the keys that are to be reconciled.
- `runner.py` reconciles them and carries out their plans. It is helped by `in_flight.py` (requests
  whose outcome is open), `shared_lists.py` (one list for many reads), `request_limits.py` (slow
  webhooks), `deferred_writes.py` (writes that can wait), `backoff.py`, `refusals.py` and
  `events.py`.
- `review.py` is the logic of the admission webhooks.
- `disabled_fields.py` hides the fields whose feature gate is off.
"""
