"""Finds a cluster and its credentials as kubectl would, for the manager and the commands alike.

Read the modules in the order in which they are used:

1. `files` reads kubeconfigs into the classes of `models`, and merges them.
2. `target` picks the cluster and the user, from those files or from the pod's ServiceAccount.
3. `identity` turns the two into the headers and the TLS context of a request, with the help of
   `exec_plugin`, `oidc` and `tls`.
4. `login` keeps that identity fresh, and finds the proxy with `proxies`.

A kubeconfig is full of secrets, so no message here quotes a line of one, or the credential that a
plugin prints.
"""
