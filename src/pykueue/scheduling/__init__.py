"""The scheduler: who gets quota, on which flavors and nodes, and at whose expense.

It does no I/O and reads no clock. It is told of every change, and returns decisions. Read
`scheduler.py` for its interface, and then `cycle.py`.

    Here                 What it does                                  In Kueue
    cycle.py             Runs one scheduling cycle                     scheduler.go
    heads.py             Picks the Workloads that a cycle evaluates    the queue manager
    order.py             Orders the nominations of a cycle             the entry iterators
    passing_over.py      Skips the heads that are sure to fail         nothing
    earmarks.py          Keeps room for heads during a cycle           usage in the snapshot
    evaluator.py         Finds flavors, nodes and victims for a head   getAssignments
    flavor_assigner.py   Chooses flavors                               flavorassigner
    growth.py            Adds pods to the quota of running work        workloadslicing
    backfill/            Holds room for Workloads that are overdue     nothing
    preemption/          Chooses victims                               preemption
    topology/            Places pods on nodes                          the TAS cache
    cache/               Keeps queues, usage and pending Workloads     pkg/cache
    quota.py             Does the arithmetic of cohorts                resource_node.go
    trial.py             Undoes temporary changes                      the snapshot

`explanation.py` and `what_if.py` put questions to the same evaluator, for `pykueue why`, and
`scheduler_copy.py` runs the same cycle on a copy, to try a remedy.
"""
