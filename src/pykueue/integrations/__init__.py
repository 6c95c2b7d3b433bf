"""What ties each kind of job to its Workloads."""
