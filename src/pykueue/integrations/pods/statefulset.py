"""The adapter for StatefulSet, which is one group whose size follows `spec.replicas`."""

from collections.abc import Mapping

from pykueue.api import names
from pykueue.api.objects import Obj, dig
from pykueue.api.records.cluster import Pod
from pykueue.api.records.meta import Meta, Unstructured
from pykueue.api.volumes import STATEFUL_SET, first_ordinal
from pykueue.core.view import View
from pykueue.integrations import workloads
from pykueue.integrations.pods import pod_meta
from pykueue.integrations.pods.serving_kind import ServingKind
from pykueue.integrations.pods.serving_objects import replicas
from pykueue.integrations.pods.workload_pods import PodContext

REVISION = "controller-revision-hash"
_POD_INDEX = "apps.kubernetes.io/pod-index"


def ordinal(pod: Pod) -> int:
    """Return the number at the end of the pod's name."""
    return pod_meta.whole_number(pod.meta.name.rpartition("-")[2]) or 0


def latest_revision(stateful_set: Unstructured) -> str | None:
    """Return the revision that new pods get, or None while the status is out of date."""
    status, generation = stateful_set.body.get("status") or {}, stateful_set.meta.generation
    is_current = status.get("observedGeneration", generation) >= generation
    return status.get("updateRevision") if is_current else None


def latest_template(pod: Pod, view: View) -> Obj | None:
    """Return the pod spec of the pod's StatefulSet, if the pod was created from that revision."""
    controller = pod.meta.controller
    found = view.get(STATEFUL_SET, (pod.meta.namespace, controller.name)) if controller else None
    is_latest = found is not None and pod.meta.labels.get(REVISION, "") == latest_revision(found)
    return dig(found.body, "spec", "template", "spec") if found and is_latest else None


class StatefulSets(ServingKind):
    """The serving kind with one Workload, which grows and shrinks in place."""

    kind = STATEFUL_SET
    resizes = True

    def groups(self, serving_object: Unstructured, view: View) -> range:
        return range(1)

    def workload_name(self, meta: Meta, group: int) -> str:
        return workloads.workload_name(self.kind, meta)

    def pod_sets(self, serving_object: Unstructured, context: PodContext) -> list[Obj]:
        template = serving_object.body["spec"]["template"]
        request = context.topology_request(template, _POD_INDEX)
        bare = {"spec": template.get("spec")}
        return [
            workloads.pod_set(
                names.DEFAULT_POD_SET, replicas(serving_object), bare, topology_request=request
            )
        ]

    def group_of_workload(self, meta: Meta) -> int:
        return 0

    def group_of_pod(self, pod: Pod) -> int:
        return 0

    def rank(self, pod: Pod, serving_object: Unstructured | None) -> int:
        return ordinal(pod) - (first_ordinal(serving_object) if serving_object else 0)

    def top_owner_uid(self, pod: Pod, view: View) -> str | None:
        return pod.meta.controller.uid if pod.meta.controller else None

    def pod_annotations(self, pod: Pod, serving_object: Unstructured) -> Mapping[str, str]:
        return {
            pod_meta.ROLE: names.DEFAULT_POD_SET,
            pod_meta.GROUP_SIZE: str(max(1, replicas(serving_object))),
            pod_meta.FAST_ADMISSION: "true",
            pod_meta.SERVING: "true",
            pod_meta.INDEX_SOURCE: _POD_INDEX,
        }

    def workload_annotations(self, group: int) -> Mapping[str, str]:
        return {}

    def pod_labels(
        self, name: str, group: int, serving_object: Unstructured | None
    ) -> Mapping[str, str]:
        return (
            serving_object and dig(serving_object.body["spec"], "selector", "matchLabels")
        ) or {}
