{{- $jobs := include "pykueue.kinds" . | fromYaml -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "pykueue.metadata" (list . "kueue-controller-manager" "namespaced") | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "pykueue.metadata" (list . "kueue-manager-role") | nindent 2 }}
rules:
  - apiGroups: [kueue.x-k8s.io]
    resources: [workloads]
    verbs: [get, list, watch, create, patch, delete]
  # Patched only for their finalizers.
  - apiGroups: [kueue.x-k8s.io]
    resources: [admissionchecks, clusterqueues, resourceflavors, topologies]
    verbs: [get, list, watch, patch]
  - apiGroups: [kueue.x-k8s.io]
    resources: [cohorts, localqueues, provisioningrequestconfigs, workloadpriorityclasses]
    verbs: [get, list, watch]
  - apiGroups: [kueue.x-k8s.io]
    resources: [admissionchecks/status, clusterqueues/status, cohorts/status, localqueues/status]
    verbs: [patch]
  # Read only by kubectl, when an admin acts as the manager to hand extended time limits to Kueue.
  - apiGroups: [kueue.x-k8s.io]
    resources: [workloads/status]
    verbs: [get, patch]
  - apiGroups: [""]
    resources: [limitranges, namespaces, nodes, persistentvolumeclaims, persistentvolumes]
    verbs: [get, list, watch]
  # Placement by topology ungates and replaces the pods of every kind.
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list, watch, patch, delete]
  - apiGroups: [""]
    resources: [pods/status]
    verbs: [patch]
  # Read back so that any replica can tell `why` of a write that was refused to the leader.
  - apiGroups: [""]
    resources: [events]
    verbs: [create, list]
  - apiGroups: [node.k8s.io]
    resources: [runtimeclasses]
    verbs: [get, list, watch]
  - apiGroups: [storage.k8s.io]
    resources: [storageclasses]
    verbs: [get, list, watch]
  - apiGroups: [scheduling.k8s.io]
    resources: [priorityclasses]
    verbs: [get, list, watch]
  - apiGroups: [resource.k8s.io]
    resources: [deviceclasses, resourceclaims, resourceclaimtemplates, resourceslices]
    verbs: [get, list, watch]
  - apiGroups: [autoscaling.x-k8s.io]
    resources: [provisioningrequests]
    verbs: [get, list, watch, create, delete]
  # A PodTemplate runs nothing: it tells the autoscaler what a ProvisioningRequest is for. It is
  # patched to pass it from its Workload to that request.
  - apiGroups: [""]
    resources: [podtemplates]
    verbs: [get, list, watch, create, patch, delete]
  # The API server asks for these two before it lets a Workload or a request own an object.
  - apiGroups: [kueue.x-k8s.io]
    resources: [workloads/finalizers]
    verbs: [update]
  - apiGroups: [autoscaling.x-k8s.io]
    resources: [provisioningrequests/finalizers]
    verbs: [update]
  {{- range $kind := $jobs }}
  {{- range $subresource, $verbs := .rights }}
  - apiGroups: [{{ quote $kind.group }}]
    resources: [{{ $kind.plural }}{{ with $subresource }}/{{ . }}{{ end }}]
    verbs: [{{ if not $subresource }}get, list, watch, {{ end }}{{ join ", " $verbs }}]
  {{- end }}
  {{- range $group, $resources := .reads }}
  - apiGroups: [{{ quote $group }}]
    resources: [{{ join ", " $resources }}]
    verbs: [get, list, watch]
  {{- end }}
  {{- end }}
  {{- if hasKey $jobs "batch/job" }}
  # Read to tell whether a stopped Job halts its CronJob.
  - apiGroups: [batch]
    resources: [cronjobs]
    verbs: [get, list, watch]
  {{- end }}
  # Callers of the metrics and visibility servers are checked with the API server.
  - apiGroups: [authentication.k8s.io]
    resources: [tokenreviews]
    verbs: [create]
  - apiGroups: [authorization.k8s.io]
    resources: [subjectaccessreviews]
    verbs: [create]
  # The leader keeps a webhook for the namespaces where policy queues unlabelled work.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations]
    resourceNames: [kueue-mutating-webhook-configuration]
    verbs: [get, patch]
---
{{ include "pykueue.binding" (list . "kueue-manager-role") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "pykueue.metadata" (list . "kueue-manager-role" "namespaced") | nindent 2 }}
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, create, update]
  # A new label makes the Prometheus Operator read the manager's authority again.
  - apiGroups: [monitoring.coreos.com]
    resources: [servicemonitors]
    resourceNames: [kueue-controller-manager-metrics-monitor]
    verbs: [get, patch]
---
{{ include "pykueue.binding" (list . "kueue-manager-role" "namespaced") }}
{{- $leases := ((.Values.config).leaderElection).resourceNamespace | default .Release.Namespace }}
{{- if ne $leases .Release.Namespace }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "pykueue.metadata" (list . "kueue-lease-role") | nindent 2 }}
  namespace: {{ quote $leases }}
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, create, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "pykueue.metadata" (list . "kueue-lease-role") | nindent 2 }}
  namespace: {{ quote $leases }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: kueue-lease-role}
subjects:
  {{- include "pykueue.account" . | nindent 2 }}
{{- end }}
