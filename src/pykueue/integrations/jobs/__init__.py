"""The reconciler for jobs that wait by being suspended. The adapters are in `../kinds/`.

Start with `reconciler`, and then `job_with_workload`, which compares a job with its Workload.
`steps` builds the writes, and `reports` tells the lifecycle about the job.
"""
