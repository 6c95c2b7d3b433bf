"""The visibility API, which the API server aggregates and the manager serves from memory.

It has Kueue's `pendingworkloads` (`pending.py`), and the answers of `why` (`explanations.py`) and
`top` (`overviews.py`). Each of those modules describes its routes as `Endpoint` values. Start with
`server.py`, which routes and authorises them. `discovery.py` describes them to clients.

An endpoint reads the scheduler only through `endpoint.ask_engine`, so it never sees half a cycle.
A list is encoded and sent afterwards, item by item, while the engine goes on.
"""

from pykueue.manager.visibility.server import visibility_application

__all__ = ["visibility_application"]
