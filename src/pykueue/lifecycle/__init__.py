"""From the state of a Workload or a queue to its next write."""
