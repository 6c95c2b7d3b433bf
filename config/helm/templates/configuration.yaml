apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "pykueue.metadata" (list . "kueue-manager-config" "namespaced") | nindent 2 }}
data:
  controller_manager_config.yaml: |
    {{- include "pykueue.configuration" . | nindent 4 }}
{{- if .Values.jobKinds }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "pykueue.metadata" (list . "kueue-job-kinds" "namespaced") | nindent 2 }}
data:
  job-kinds.yaml: {{ include "pykueue.jobKinds" . | quote }}
{{- end }}
