"""The manager's HTTP servers, and how they identify and authorize their callers.

`listeners` opens the ports. `webhooks` and `probes` are two of the applications on them; the other
two are the packages `metrics` and `visibility`. Those two check their callers with `authorization`,
and `front_proxy` recognises the requests that the API server forwards.
"""
