"""Converts objects between v1beta1 and v1beta2, for the CRDs' conversion webhook and for `plan`.

Objects are stored as v1beta2, and the manager reads only that. But a client may read an object as
v1beta1, edit it and write it back, and that must not lose what v1beta1 cannot express. Most
differences are renamed or reshaped fields. The others travel as JSON in an annotation, which the
conversion back removes again.

- From v1beta2 to v1beta1 and back, an object loses nothing, though a `topologyAssignment` may come
  back cut into other slices.
- From v1beta1 to v1beta2 and back, an object has the same meaning. It may come back in v1beta2's
  spelling, and without the status fields that no controller fills in any more.
- The input is unchecked: the API server converts before it validates, and server-side apply
  converts partial objects. So any field may be absent, and a malformed one gives a
  `ConversionError`.
- Anyone can edit the annotation, so only known fields are restored from it, and they are validated.

For example, `cohortName` is renamed, and a policy that v1beta1 lacks goes into the annotation:

    >>> policy = {"migration": {"mode": "TryPreferredFlavors"}}
    >>> spec = {"cohortName": "team", "concurrentAdmissionPolicy": policy}
    >>> queue = {"apiVersion": "kueue.x-k8s.io/v1beta2", "kind": "ClusterQueue", "spec": spec}
    >>> older = convert(queue, V1BETA1)
    >>> older["spec"], list(older["metadata"]["annotations"])
    ({'cohort': 'team'}, ['kueue.x-k8s.io/v1beta2-fields'])
    >>> convert(older, queue["apiVersion"])["spec"] == spec
    True

Start with `objects`, which picks the function in `queues` or `workloads` for a kind.
"""

from pykueue.api.conversion.objects import V1BETA1, ConversionError, convert

__all__ = ["V1BETA1", "ConversionError", "convert"]
