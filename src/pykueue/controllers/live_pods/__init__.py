"""Compares each Workload's live pods with its admission, whoever created or changed them.

A Workload is admitted for what its job's templates say, but the pods that run can differ. A webhook
injects a sidecar, an autoscaler resizes a pod, an operator surges, or a user takes a pod out of its
job or creates one in the job's name. If only templates counted, all of that would run without
quota. Yet most of it is legitimate, and must not be stopped. So the rule is to charge the
difference, and to stop only what charging cannot put right.

These words are used throughout:

- A pod is live if it runs, or could start without a write of ours (`Pod.is_live`).
- A slot is the place of one pod in an admission, with the requests that were admitted for it.
- The excess of a Workload is what its live pods request beyond its slots. It comes from pods that
  are larger than a slot (growth), and from pods that have no slot (surplus).

Read the modules in this order:

1. `tracker.py` knows which Workload each live pod counts for.
2. `excess.py` computes the excess, which the scheduler charges with the admission. It is not
   written to the Workload, since a restart can compute it from the pods again.
3. `violations.py` finds the pods that charging cannot put right, with the help of `limits.py`. It
   asks one pod of each bucket (`buckets.py`), and so does not pass over all.
4. `enforcement.py` stops those pods, and with `ray_upgrades.py` a RayService's old cluster.
5. `edits.py` is the webhook that refuses to let a pod hide, or grow past the quota.
"""
