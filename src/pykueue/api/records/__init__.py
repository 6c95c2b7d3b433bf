"""Small immutable records, parsed once from API objects, on which the engine decides.

A record keeps only what decisions read. Jobs, managed pods and pod templates are also kept as
compressed JSON, for the writes that need them. A record's `parse` trusts the API server's
validation and fills in the defaults. Records share parts with each other and with the JSON that
they came from, so never change a record's dicts: make a new record with `_replace`.

Start with `workload`. `meta` has what all records share, `admission` a Workload's reservation,
`queues` what an admin writes, and `cluster` pods and nodes. `packed`, `sharing` and `pod_spec` keep
them small.
"""
