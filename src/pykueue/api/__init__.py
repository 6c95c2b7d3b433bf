"""The objects that pykueue reads and writes, and the rules that they obey.

This is the lowest layer: it imports no other part of pykueue. An API object has three forms here,
because three uses want different things of it.

- Plain JSON (`objects.Obj`) is what travels to and from the API server. Webhooks, conversion and
  patches work on it, since they must keep fields that they do not know.
- A model (`models/`) is a pydantic class with every field of a kind in both API versions, with its
  limits and CEL rules. The CRDs are generated from the models, and `pykueue plan` checks manifests
  with them. The engine does not keep objects as models.
- A record (`records/`) is an immutable tuple with only what decisions read, parsed once for each
  version of an object. (Jobs and queued pods, which get patched, keep their JSON as well, and so do
  some small kinds.) Quantities are integers, times are seconds, and equal pod sets are one object.
  The engine keeps a record of every Workload, pod and node, so size and speed matter. A record
  checks nothing, as the API server has done so already.

For example, the model of a ClusterQueue says that `nominalQuota` is required and must look like a
quantity. The record of one whose JSON has `nominalQuota: 1500m` for cpu has `Quota(nominal=1500)`.
So a new field of a CRD goes into a model, and into a record only once a decision needs it.

Start with `records/workload.py`, then `kinds.py`, which ties each kind to its record. The rest:

- `quantity`, `pod_resources` and `effective_requests` turn a pod template into integer amounts.
- `selectors`, `node_health`, `host_ports`, `volumes` and `topology_assignment` have Kubernetes'
  rules for where a pod can run, and the stored form of a placement.
- `validation/` and `conversion/` are the logic of the webhooks of Kueue's own kinds.
- `schema/` generates the CRDs, and the schemas for the Helm chart's values.
- `configuration/`, `feature_gates` and `job_kinds` read the manager's files into
  `settings.Settings`.
- `names` and `kueue_messages` have the labels and messages that must stay the same as Kueue's.
"""
