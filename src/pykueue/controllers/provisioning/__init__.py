"""The ProvisioningRequest admission check, which asks an autoscaler for nodes before pods start.

- `activation.py` says whether pykueue answers a check, and sets the check's Active condition.
- `wanted.py` works out the request that a Workload's reservation calls for, and `templates.py` the
  content of its PodTemplates.
- `progress.py` finds the stored request that counts for the reservation.
- `steps.py` plans the creation and deletion of requests and PodTemplates, under the names of
  `naming.py`. `reconciler.py` runs it, and remembers what the API server has refused.

None of them writes a Workload. `lifecycle/provisioning.py` turns the progress into a check's state.
"""
