"""The `pykueue` command.

Start with `main.py`, which lists the subcommands. Each is in the module of its own name. They share
`options.py` (kubectl's flags), `object_names.py` (arguments such as `job/train`), `connection.py`
(requests to the API server) and `output.py` (printing that is safe for a terminal). `why` and `top`
get their data through `answers.py`. `plan`, `snapshot` and `--from` load a cluster through
`offline.py`.

The engine, the HTTP client and `rich` are slow to import. Modules import them inside the functions
that need them, or under `TYPE_CHECKING` for annotations, so that a command starts quickly.
"""
