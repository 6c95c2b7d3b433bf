"""Compares each Workload's live pods with its admission, whoever made or changed them.

An integration charges what a job's templates say. This package catches what they do not say: a
sidecar that a webhook injects, a pod that is resized, taken out of its job or made in its name, or
an operator that counts differently.

- `census` files every live pod under a Workload, and `excess` works out what they request beyond
  its admission. The scheduler charges that too. It is stored nowhere, since the pods show it.
- `enforcement` stops the few pods that no charge can put right.
- `edits` refuses the edits that would hide a pod from the census, or grow it past the quota.
"""
