"""The real engine on a copy of a cluster: snapshots, and what a change would do.

`pykueue plan` must predict what the manager would do. A second model of scheduling would drift from
the first, so it runs the manager's own engine, which does no I/O, against an API server in memory.
`why --from` and `top --from` ask the same copy. A plan goes through these steps:

1. `cluster_files` collects the input: a snapshot (see below), a dump from `kubectl get` or plain
   manifests, and the Configuration.
2. `object_pruner` cuts each object down to the fields that queueing reads, and checks their types.
3. `cluster_copy` stores those objects and runs the engine until it has nothing more to do. So what
   would happen anyway has happened before the comparison begins.
4. Each changed manifest is applied as kubectl and the API server would: `applying` merges and
   defaults it, `crd_rules` checks it, and the engine's webhooks review it. The engine runs again
   after each, while `fake_controllers` stop evicted pods and create a Deployment's.
5. `pod_evictions` takes pods off the nodes that are drained or tainted. `occupants` knows who is
   there, and `pod_room` stands in for kube-scheduler.
6. `forecast` compares the Workloads before and after, and the `advice` modules add warnings.

For example, a queue of 4 cpu that preempts lower priorities runs job a, of 3 cpu, and the file has
an urgent job of 4 cpu. The webhook suspends the new job, the engine creates its Workload and evicts
a's, a fake controller stops a, and the engine admits the urgent job. The forecast has that job in
`starts`, and a in `evicts`.

The copy's clock moves only by fractions of a second, so no job finishes, and a timeout or a backoff
ends only if it was already due. `arrival` keeps the order of events all the same.

A snapshot is steps 1 and 2 written to a file, which people pass around. Pruning keeps only listed
fields, so an environment variable or any field that nobody has thought of stays out. `redaction`
then removes the messages, which can quote anything. As a copy prunes its input in the same way, a
snapshot gives the same decisions as the live objects.

Start with `cluster_copy`. `in_memory_cluster` and `in_memory_api` lie below it, and the engine's
own tests use them too. `pruning` is the language of the three `..._schemas` modules.
"""
