"""Generates the CRDs, and other schemas, from the Python that already describes them.

The CRDs must accept what Kueue's do, but for the differences in docs/api.md, and `plan` must check
a manifest as the CRDs would. With one source, the models, the two cannot drift apart. For each kind
and version:

1. `models.base.in_version` resolves the declaration into a plain pydantic model.
2. pydantic gives that model's JSON Schema. CEL rules and Kubernetes' keywords add themselves.
3. `definitions` makes the schema structural, as a CRD requires: references are inlined, and nulls
   and titles go. It then adds names, columns and the conversion webhook.

For example, the field `count: Positive`, whose docstring is "The pods in it.", becomes:

    count: {description: The pods in it., type: integer, format: int32, minimum: 1}

`pod_types` generates the table by which the webhook checks pod templates, and `sections` the
schemas of the Helm chart's values. `make generate` writes all of them. They are committed, and
tests fail if they are stale. With KUEUE_CRDS set, tests also compare the CRDs with Kueue's own.
"""

from pykueue.api.schema.definitions import custom_resource_definitions

__all__ = ["custom_resource_definitions"]
