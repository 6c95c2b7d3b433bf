"""Finding whom to evict so that a Workload fits."""
