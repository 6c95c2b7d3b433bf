"""The answer for a Workload that has no quota: what is in its way, and what would help."""
