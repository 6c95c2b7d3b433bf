"""A deterministic simulator that searches for ways to break the promises of docs/promises.md.

The problem. A controller's worst bugs need several things to happen in one particular order: a user
scales a Job while its admission is in flight, the write times out but is stored, and the manager
restarts. A real cluster produces such an order rarely, and never twice.

What is real. The engine runs unchanged, with its scheduler, reconcilers and webhook logic. It does
no I/O and reads no clock, so the simulator can decide when it sees each watch event and what
becomes of each request. `manager.py` is the only module here that imports pykueue.

What is modelled. `cluster/` has the API server, the garbage collector, the kubelet, the cluster
autoscaler, and the controllers of ResourceClaims and of six kinds of work. Time is a number that
steps advance. `e2e/simulator/` compares the model of the API server with a real one.

How a seed becomes a history. `generator/` draws a small cluster from the seed, and then about 200
steps. A step is one line of text, which names a function of `verbs/`:

    settings
    flavor fixed
    node fixed
    cluster-queue q0 fixed 2
    local-queue q0
    submit job0 q0 pods=2
    sabotage Workload ok timeout
    run 4

`history.py` plays the steps on a `World`. All randomness is in the generator, so the list of steps,
which is called a trace, replays exactly without the seed. A step does nothing if what it names is
missing, so any part of a trace is also a trace. That is how a failure is shrunk.

How a promise is checked. `promises/` sees every write when the manager sends it and when the server
stores it, and raises `Violation`. After the last step the faults stop, the cluster comes to rest,
and the final state is checked. Then the manager restarts, and must have nothing to write.
`mutations.py` breaks the engine on purpose, to show that these checks can fail.

Start with `world.py`, then `manager.py` and `promises/checker.py`.
"""
