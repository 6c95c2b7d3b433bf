"""The side of topology-aware scheduling that deals with jobs and pods.

Before admission, `requests` turns a pod template's annotations into a pod set's `topologyRequest`,
and validates them for the webhooks. `placement_fields` tells which other edits of a template matter
to placement.

After admission, `ungater` pins each pod to a domain of the topology assignment and removes its
gate. `domain_assigner` chooses that domain, by the pod's rank (`ranks`) and the vacant slots
(`slots`). Start with `ungater`.

The topology assignment itself is computed in `pykueue.scheduling.topology`.
"""
