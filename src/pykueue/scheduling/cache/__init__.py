"""What the scheduler knows between cycles, kept up to date one change at a time.

`state.py` has the types. Three classes maintain them: `Hierarchy` for queues and cohorts,
`WorkloadCache` for what each Workload is charged and where it is pending, and `QueueManager` for
the pending Workloads and the trees that are due for a cycle. All of it follows from the objects and
the assumed decisions, so it can be thrown away and built again.
"""
