"""Jobs that wait by being suspended: one reconciler, and an adapter for each kind."""
