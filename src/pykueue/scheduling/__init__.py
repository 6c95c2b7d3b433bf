"""Who gets quota, on which flavors and nodes, and at whose expense. Start at `scheduler`.

What is known: `forest` has the queues and cohorts, over the arithmetic of `quota`; `ledger` has
what each Workload is charged; `agenda` and `backlog` have who waits, and what would wake them.

What is decided: a `cycle` takes the head of each queue, and has the `judge` find its `flavors`, its
places in the `topology` and its victims by `preemption`. It then serves the heads in `order`.

There is no snapshot. A search changes the live totals in a `trial`, which undoes that.
"""
