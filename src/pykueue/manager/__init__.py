"""The manager: the process that connects the engine to an API server.

The engine decides and does no I/O. This package lists and watches objects for it, sends the
requests that it asks for, and answers HTTP. Start with `app.py`, which wires everything together,
and then read `driver.py`, the loop that runs the engine.

Each row imports only from the rows below it:

    app                                   start-up, leadership and shutdown
    driver, fail_closed, certificates/,   the long-running tasks and their HTTP endpoints
      metrics/, visibility/
    servers/, installation                incoming HTTP; the names of the installed objects
    kube/                                 the connection to the API server
    errors, event_loop, logs,             helpers that know nothing of the rest
      job_kind_manifests
"""
