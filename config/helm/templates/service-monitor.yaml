{{- if .Values.monitoring.serviceMonitor }}
# Prometheus scrapes as this account, so the manager never sees a token that can do more.
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "pykueue.metadata" (list . "kueue-metrics-scraper" "namespaced") | nindent 2 }}
automountServiceAccountToken: false
---
apiVersion: v1
kind: Secret
metadata:
  {{- include "pykueue.metadata" (list . "kueue-metrics-scraper" "namespaced") | nindent 2 }}
  annotations:
    kubernetes.io/service-account.name: kueue-metrics-scraper
type: kubernetes.io/service-account-token
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  {{- include "pykueue.metadata" (list . "kueue-metrics-scraper") | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: kueue-metrics-reader}
subjects:
  - kind: ServiceAccount
    name: kueue-metrics-scraper
    namespace: {{ .Release.Namespace }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "pykueue.metadata" (list . "kueue-controller-manager-metrics-monitor" "namespaced") | nindent 2 }}
    {{- with omit .Values.monitoring.labels "app.kubernetes.io/name" }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: pykueue
      app.kubernetes.io/component: metrics-service
  endpoints:
    - port: https
      scheme: https
      path: /metrics
      authorization:
        credentials: {name: kueue-metrics-scraper, key: token}
      tlsConfig:
        serverName: kueue-controller-manager-metrics-service.{{ .Release.Namespace }}.svc
        ca:
          secret:
            name: {{ ternary "kueue-serving-cert" "kueue-webhook-server-cert" .Values.certManager.enabled }}
            key: ca.crt
      # A LocalQueue's namespace stays in `namespace`. Dashboards that were made with Kueue's
      # ServiceMonitor look for it in `exported_namespace`, so it goes there too.
      honorLabels: true
      metricRelabelings:
        - action: replace
          sourceLabels: [__name__, namespace]
          regex: kueue_local_queue_.*;(.*)
          targetLabel: exported_namespace
{{- end }}
