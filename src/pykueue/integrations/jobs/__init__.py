"""Jobs that wait by being suspended: one reconciler, and an adapter for each kind.

Start with `reconciler`, and then `job_with_workload`, which compares a job with its Workload.
`steps` builds the writes, and `reports` tells the lifecycle about the job. `kind` is the contract
for an adapter, and `catalog` lists the adapters.
"""
