"""A real control plane on loopback, with simulated nodes, for `pykueue sandbox` and for tests.

etcd, the API server, the controller manager and the scheduler are the real programs (`cluster`),
which `tools` finds or installs. pykueue runs beside them as a local process (`manager`). No
container runs: nodes and devices are only API objects (`nodes`, `devices`), and `simulated` plays
the kubelets, the cluster autoscaler and two operators. Whatever ends the sandbox, `process` and
`cleanup` leave nothing behind.

Start with `session`, which brings all of it up.
"""
