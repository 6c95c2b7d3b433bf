"""The certificates that the manager's HTTPS servers present, and their renewal.

The API server calls our webhooks only if it trusts their certificate, and a certificate expires. It
must be replaced without a restart and without one failed call, although the replicas and the API
server each learn of a change at a different moment.

There are two sources, as in Kueue:

- With `internalCertManagement`, the manager is its own authority. `issuing` works out, without I/O,
  what the Secret should contain now. `secret` stores that, and copies the authority into the
  `caBundle` of every object that makes the API server call us.
- Otherwise someone else, such as cert-manager, issues the certificate, and it is mounted as files.

Start with `serving`, which polls either source every ten seconds and loads what it finds into the
live TLS contexts. `service_monitor` makes Prometheus notice a new authority.
"""
