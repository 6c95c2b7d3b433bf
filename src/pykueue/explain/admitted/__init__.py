"""The answer for a Workload that has quota: how its pods fare, and what may stop it."""
