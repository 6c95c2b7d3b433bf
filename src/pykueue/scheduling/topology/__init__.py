"""Topology-aware scheduling: which nodes the pods of a Workload get.

The `ledger` has what is taken on each node, whatever flavors and Topologies exist, and `tenants`
posts Workloads and pods to it. All else is derived from it on demand and kept up to date leaf by
leaf: a `tree` of domains for each flavor, and on that a `tally` of room for each shape of pod.
`search` picks domains from a tally, `placer` does so for a whole Workload, and `repairs` for one
that already holds quota. The scheduler sees only `cache`, and `misfit` when something has no room.

kube-scheduler's filters enter through a pod set's profile (`profiles`). Host ports count as
resources, and a volume that all its pods mount narrows their nodes, so both are part of the shape.
What depends on other pods is applied on top of the tally, in `draft`: `company` bars nodes, `room`
keeps limits that span nodes, `together` picks a shared domain, and `tied` seats pods one by one.
"""
