{{- if not .Values.certManager.enabled }}
# The manager fills it in. It is made here so that the manager needs no right to create Secrets.
apiVersion: v1
kind: Secret
metadata:
  {{- include "pykueue.metadata" (list . "kueue-webhook-server-cert" "namespaced") | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "pykueue.metadata" (list . "kueue-certificates-role" "namespaced") | nindent 2 }}
rules:
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [kueue-webhook-server-cert]
    verbs: [get, patch]
---
{{ include "pykueue.binding" (list . "kueue-certificates-role" "namespaced") }}
---
# The manager puts its authority in the objects that call it.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "pykueue.metadata" (list . "kueue-certificates-role") | nindent 2 }}
rules:
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingwebhookconfigurations]
    resourceNames: [kueue-validating-webhook-configuration]
    verbs: [get, patch]
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    resourceNames:
      - clusterqueues.kueue.x-k8s.io
      - cohorts.kueue.x-k8s.io
      - localqueues.kueue.x-k8s.io
      - multikueueclusters.kueue.x-k8s.io
      - workloads.kueue.x-k8s.io
    verbs: [get, patch]
  - apiGroups: [apiregistration.k8s.io]
    resources: [apiservices]
    resourceNames: [v1beta1.visibility.kueue.x-k8s.io, v1beta2.visibility.kueue.x-k8s.io]
    verbs: [get, patch]
---
{{ include "pykueue.binding" (list . "kueue-certificates-role") }}
{{- end }}
