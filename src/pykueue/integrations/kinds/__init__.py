"""The adapters, one for each kind of job that can be suspended. Kueue has these in `jobs/`.

An adapter knows where its kind keeps pod templates, counts and status, and decides nothing. `kind`
is the contract, and `catalog` lists the adapters. Most kinds need no Python: `declared` makes an
adapter from a declaration, such as those in `built_in.yaml`.
"""
