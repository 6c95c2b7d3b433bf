"""The integrations, which tie jobs and pods to their Workloads. Kueue calls this the jobframework.

An integration creates the Workload for a user's object, starts the object's pods when the Workload
is admitted, and stops them when it is evicted. It never writes a Workload's status. It describes
the object in an `OwnerReport`, and the lifecycle (`pykueue.lifecycle`, which is Kueue's Workload
controller) turns that into status.

- `jobs/` is for kinds that can be suspended. Start with `jobs/reconciler.py`.
- `kinds/` has an adapter for each of those kinds.
- `pods/` is for pods that wait behind the admission gate. Start with `pods/reconciler.py`.
- `topology/` gives each pod of a topology-aware admission its domain.

The modules at this level are shared. `contract` says what the engine expects of an integration, and
`registry` builds the ones that the Configuration enables. `pod_buckets` is why a large group
of pods costs no more to reconcile than a small one.
"""
