{{- /* The roles for people gather every ClusterRole with their label, as Kueue's do. */ -}}
{{- range list "batch-admin" "batch-user" "planner" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "pykueue.metadata" (list $ (printf "kueue-%s-role" .)) | nindent 2 }}
  annotations:
    # Deleted together with its parts, it may be made again by Kubernetes, and then blocks an install.
    helm.sh/resource-policy: keep
aggregationRule:
  clusterRoleSelectors:
    - matchLabels:
        rbac.kueue.x-k8s.io/{{ . }}: "true"
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "pykueue.metadata" (list . "kueue-job-submitter-role") | nindent 2 }}
    rbac.kueue.x-k8s.io/batch-admin: "true"
    rbac.kueue.x-k8s.io/batch-user: "true"
rules:
  - apiGroups: [kueue.x-k8s.io]
    resources: [localqueues, workloads]
    verbs: [get, list, watch]
  - apiGroups: [kueue.x-k8s.io]
    resources: [localqueues/status, workloads/status]
    verbs: [get]
  - apiGroups: [visibility.kueue.x-k8s.io]
    resources: [localqueues/pendingworkloads]
    verbs: [get, list, watch]
  # What `pykueue why` and `pykueue top` read.
  - apiGroups: [visibility.kueue.x-k8s.io]
    resources: [explanations, overviews]
    verbs: [get]
  # The objects that `why` names when a job waits for the autoscaler or for its devices.
  - apiGroups: [autoscaling.x-k8s.io]
    resources: [provisioningrequests]
    verbs: [get, list, watch]
  - apiGroups: [resource.k8s.io]
    resources: [resourceclaims, resourceclaimtemplates]
    verbs: [get, list, watch]
  {{- range include "pykueue.kinds" . | fromYaml }}
  {{- if .roles }}
  {{- range $group, $resources := .reads }}
  - apiGroups: [{{ quote $group }}]
    resources: [{{ join ", " $resources }}]
    verbs: [get, list, watch]
  {{- end }}
  - apiGroups: [{{ quote .group }}]
    resources: [{{ .plural }}]
    verbs: [get, list, watch, create, update, patch, delete]
  - apiGroups: [{{ quote .group }}]
    resources: [{{ .plural }}/status]
    verbs: [get]
  {{- end }}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "pykueue.metadata" (list . "kueue-queue-editor-role") | nindent 2 }}
    rbac.kueue.x-k8s.io/batch-admin: "true"
rules:
  - apiGroups: [kueue.x-k8s.io]
    resources:
      - admissionchecks
      - clusterqueues
      - cohorts
      - localqueues
      - multikueueclusters
      - multikueueconfigs
      - provisioningrequestconfigs
      - resourceflavors
      - topologies
      - workloadpriorityclasses
      - workloads
    verbs: [get, list, watch, create, update, patch, delete]
  - apiGroups: [kueue.x-k8s.io]
    resources: [admissionchecks/status, clusterqueues/status, cohorts/status, multikueueclusters/status]
    verbs: [get]
  - apiGroups: [visibility.kueue.x-k8s.io]
    resources: [clusterqueues/pendingworkloads]
    verbs: [get, list, watch]
  - apiGroups: [visibility.kueue.x-k8s.io]
    resources: [clusteroverviews]
    verbs: [get]
  # What a mapping in resources.deviceClassMappings is written from.
  - apiGroups: [resource.k8s.io]
    resources: [deviceclasses, resourceslices]
    verbs: [get, list, watch]
  {{- /* The kinds of Kubernetes' own that are queued. Users have their rights from their namespace. */}}
  {{- range include "pykueue.kinds" . | fromYaml }}
  {{- if not .roles }}
  - apiGroups: [{{ quote .group }}]
    resources: [{{ .plural }}]
    verbs: [get, list, watch, create, update, patch, delete]
  - apiGroups: [{{ quote .group }}]
    resources: [{{ .plural }}/status]
    verbs: [get]
  {{- end }}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "pykueue.metadata" (list . "kueue-cluster-reader-role") | nindent 2 }}
    rbac.kueue.x-k8s.io/batch-admin: "true"
    rbac.kueue.x-k8s.io/planner: "true"
# What `pykueue plan` and `pykueue snapshot` read: the kinds that the manager watches, and its settings.
rules:
  - apiGroups: [kueue.x-k8s.io]
    resources:
      - admissionchecks
      - clusterqueues
      - cohorts
      - localqueues
      - provisioningrequestconfigs
      - resourceflavors
      - topologies
      - workloadpriorityclasses
      - workloads
    verbs: [list]
  - apiGroups: [""]
    resources: [limitranges, namespaces, nodes, persistentvolumeclaims, persistentvolumes, pods, podtemplates]
    verbs: [list]
  - apiGroups: [node.k8s.io]
    resources: [runtimeclasses]
    verbs: [list]
  - apiGroups: [storage.k8s.io]
    resources: [storageclasses]
    verbs: [list]
  - apiGroups: [scheduling.k8s.io]
    resources: [priorityclasses]
    verbs: [list]
  - apiGroups: [resource.k8s.io]
    resources: [deviceclasses, resourceclaims, resourceclaimtemplates, resourceslices]
    verbs: [list]
  - apiGroups: [autoscaling.x-k8s.io]
    resources: [provisioningrequests]
    verbs: [list]
  {{- range $name, $kind := omit (include "pykueue.kinds" . | fromYaml) "pod" }}
  - apiGroups: [{{ quote .group }}]
    resources: [{{ .plural }}{{ if eq $name "batch/job" }}, cronjobs{{ end }}]
    verbs: [list]
  {{- range $group, $resources := .reads }}
  - apiGroups: [{{ quote $group }}]
    resources: [{{ join ", " $resources }}]
    verbs: [list]
  {{- end }}
  {{- end }}
  - apiGroups: [apps]
    resources: [deployments]
    resourceNames: [kueue-controller-manager]
    verbs: [list]
  # Kustomize adds the same hashes to these names as to the ConfigMaps'.
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [kueue-manager-config, kueue-job-kinds]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "pykueue.metadata" (list . "kueue-metrics-reader") | nindent 2 }}
rules:
  - nonResourceURLs: [/metrics]
    verbs: [get]
