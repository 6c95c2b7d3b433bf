{{- /* The two roles for people gather every ClusterRole with their label, as Kueue's do. */ -}}
{{- range list "admin" "user" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "pykueue.metadata" (list $ (printf "kueue-batch-%s-role" .)) | nindent 2 }}
  annotations:
    # Deleted together with its parts, it may be made again by Kubernetes, and then blocks an install.
    helm.sh/resource-policy: keep
aggregationRule:
  clusterRoleSelectors:
    - matchLabels:
        rbac.kueue.x-k8s.io/batch-{{ . }}: "true"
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
  {{- range include "pykueue.kinds" . | fromYaml }}
  {{- if .roles }}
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
  {{- include "pykueue.metadata" (list . "kueue-metrics-reader") | nindent 2 }}
rules:
  - nonResourceURLs: [/metrics]
    verbs: [get]
