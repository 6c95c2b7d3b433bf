{{- if .Values.certManager.enabled }}
{{- if not .Values.certManager.issuerRef }}
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  {{- include "pykueue.metadata" (list . "kueue-selfsigned-issuer" "namespaced") | nindent 2 }}
spec:
  selfSigned: {}
---
# An authority of long life, so that renewing the serving certificate changes no caBundle.
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  {{- include "pykueue.metadata" (list . "kueue-authority" "namespaced") | nindent 2 }}
spec:
  isCA: true
  commonName: pykueue authority
  duration: 87600h
  secretName: kueue-authority
  issuerRef: {kind: Issuer, name: kueue-selfsigned-issuer}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  {{- include "pykueue.metadata" (list . "kueue-authority" "namespaced") | nindent 2 }}
spec:
  ca: {secretName: kueue-authority}
{{- end }}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  {{- include "pykueue.metadata" (list . "kueue-serving-cert" "namespaced") | nindent 2 }}
spec:
  secretName: kueue-serving-cert
  issuerRef:
    {{- .Values.certManager.issuerRef | default (dict "kind" "Issuer" "name" "kueue-authority") | toYaml | nindent 4 }}
  dnsNames:
    - kueue-webhook-service.{{ .Release.Namespace }}.svc
    - kueue-visibility-server.{{ .Release.Namespace }}.svc
    - kueue-controller-manager-metrics-service.{{ .Release.Namespace }}.svc
{{- end }}
