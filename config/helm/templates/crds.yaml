{{- /* Templates, not the chart's crds/ folder, so that an upgrade brings new fields. */ -}}
{{- if .Values.crds.install }}
{{- range $path, $_ := .Files.Glob "definitions/*.yaml" }}
{{- $crd := $.Files.Get $path | fromYaml }}
{{- if eq $crd.kind "CustomResourceDefinition" }}
{{- with dig "conversion" "webhook" "clientConfig" "service" nil $crd.spec }}
{{- $_ := set . "namespace" $.Release.Namespace }}
{{- $_ := merge $crd.metadata (include "pykueue.injectCA" $ | fromYaml) }}
{{- end }}
---
{{ toYaml $crd }}
{{- end }}
{{- end }}
{{- end }}
