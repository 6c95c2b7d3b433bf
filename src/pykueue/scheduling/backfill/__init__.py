"""Advance reservations, which let a large Workload start while small ones fill the gaps.

Under BestEffortFIFO small Workloads take quota as it comes free, so a large one may never find
enough. With `pykueue/reserve-after`, the Workload that has waited longest gets an *advance
reservation*: from the time limits of running work follows when it will fit, and others are admitted
only if they cannot put that off. The word sets it apart from Kueue's reservation of quota. Nothing
is charged for it, and nothing is stored.

    reservations.py   Which Workload of each ClusterQueue has one. Start here.
    reservation.py    One reservation: its start, and what is spare beside it.
    outlook.py        How the usage of one flavor's resource will fall in a tree of cohorts.
    options.py        The flavors on which a Workload could run once batch work has ended.
    lenders.py        Whether it waits in vain for quota that another queue keeps busy.
    node_plans.py     When and where its pods will fit, if the flavor has a topology.
    holds.py          What the reservations keep from another Workload. The evaluator asks this.
    extensions.py     How long running work may go on without delaying one.
    conditions.py     What can still delay a reserved start.
    questions.py      What `why`, `top` and the metrics ask.

For example, a queue has 10 GPUs. One job has 4 until 12:00, one has 3 until 14:00, and the reserved
job needs 6. It fits at 12:00, when 7 are free. So 1 GPU is spare for work of any length, and all 3
that are free now may go to work that ends by 12:00.
"""
