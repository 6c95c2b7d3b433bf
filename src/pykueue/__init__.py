"""pykueue queues Kubernetes workloads against shared quota."""
