"""The adapters, one for each kind of job that can be suspended, as in Kueue's `controller/jobs`.

An adapter knows where its kind keeps pod templates, counts and status, and decides nothing. `kind`
is the contract, and `catalog` lists the adapters. `declared` makes an adapter from a YAML
declaration, so an admin's kind needs no Python. The kinds in `built_in.yaml` are declared too, and
refined by subclasses.
"""
