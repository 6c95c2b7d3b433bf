"""Topology-aware scheduling (TAS): which nodes the pods of a Workload get.

Start with `cache.TopologyCache`, through which the scheduler uses this package. Then read
`node_usage` and `placed_workloads` for how capacity is counted, and `placer` for how it is given
out.

What is in use on the nodes:

    node_usage         The totals, by account. They do not depend on flavors or Topologies.
    placed_workloads   Turns admissions and pods into those totals, and counts nothing twice.

What is derived from the totals on demand, and then kept up to date leaf by leaf:

    flavor_trees       Owns the totals and all that is cached on top of them.
    tree               One flavor's nodes as a tree of domains, with their free resources.
    expected_binding   A guess of the nodes that unbound pods will take in a domain of several.
    domain_capacity    How many pods of one shape fit in each domain of a tree.

What a pod set needs:

    request            Its topology request, the nodes that it may use, and the shape of its pods.
    constraints        Its labels, host ports, claims and rules about other pods, as read by
                       `pod_affinity` and `controller_labels`.
    pod_set_to_place   All of that in one value, with the slots that it already has.

Placement, from the outside in:

    placer             One Workload: which of its pod sets need nodes, and in which groups.
    attempts           The orders in which the groups are tried.
    builder            One attempt: group after group, each on what the earlier ones left.
    search             The choice of domains for one group, which gives Kueue's results.

Placement also applies some filters of kube-scheduler that Kueue ignores. Host ports count as
resources, and a volume that all pods of a set mount narrows their nodes, so both are part of the
pod's shape. For the rest, `builder` and `attempts` use:

    placed_pods        The domains that pods which are already placed forbid or require.
    domain_limits      Limits that span nodes, such as one pod in each zone.
    colocation         The one domain that pod sets linked by podAffinity must share.
    volume_affinity    Nodes for pods that each have volumes of their own.

After quota is reserved, and for people:

    second_pass        Delayed placement, and the replacement of failed nodes.
    slot_moves         Moves vacant slots to where pods or their volumes turned out to be.
    placement_failure  Why a pod set does not fit, as data and as a message.
    draining           Which nodes an advance reservation drains, and what it holds on them.
    capacity_report    Capacity by domain, for `pykueue why` and `pykueue top`.

Words that all these modules use:

    slot       The place of one pod in a topology assignment. `{node-a: 2}` is two slots. A slot is
               vacant until a pod is bound in it.
    leaf       A domain of the lowest level: one node if that level is the hostname, and otherwise
               any number of nodes.
    host       A value of the hostname label, by which assignments name a node.
    position   The index of a node, or of a domain within its level, in a `DomainTree`.
    rank       The index of a pod in its pod set. Ranks fill the slots in the assignment's order.
    `empty`    A flag that asks for the answer as if no Workload were placed on the nodes.

Nothing here writes to pods. `pykueue.integrations.topology` pins them to their slots.
"""
