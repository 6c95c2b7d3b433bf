"""The manager's connection to the API server.

- `credentials`, `session` and `client` make one authenticated request. `clock` takes the time from
  the answers.
- `watches`, `kopf_session`, `watch_events`, `lister` and `pages` bring objects in. Start with
  `watches`.
- `writer` sends the engine's requests. `lease` elects the leader, and `lease_deadline` keeps an old
  leader's writes from being stored under a new one.
- `patcher` keeps the manager's own installed objects up to date, and `rbac` asks what the manager
  may do.
"""
