{{- /* What would stop the manager from starting, and a schema cannot say. This renders nothing. */ -}}
{{- $config := .Values.config | default dict }}

{{- $ports := include "pykueue.ports" . | fromYaml }}
{{- if lt (values $ports | uniq | len) (len $ports) }}
{{- fail (printf "ports: each server needs a port of its own, but they are %s." (toJson $ports)) }}
{{- end }}

{{- if kindIs "map" $config.managedJobsNamespaceSelector }}
{{- $selector := $config.managedJobsNamespaceSelector }}
{{- range $name := list "kube-system" .Release.Namespace }}
{{- $labels := dict "kubernetes.io/metadata.name" $name }}
{{- $matches := true }}
{{- range $key, $value := $selector.matchLabels }}
{{- $matches = and $matches (hasKey $labels $key) (eq $name $value) }}
{{- end }}
{{- range $selector.matchExpressions }}
{{- $present := and (hasKey $labels .key) (or (not .values) (has $name .values)) }}
{{- $matches = and $matches (eq $present (has .operator (list "In" "Exists"))) }}
{{- end }}
{{- if $matches }}
{{- fail (printf "config.managedJobsNamespaceSelector must not match the namespace %s. Add a NotIn rule on kubernetes.io/metadata.name." $name) }}
{{- end }}
{{- end }}
{{- end }}

{{- $election := $config.leaderElection | default dict }}
{{- if include "pykueue.elects" . }}
{{- $millis := dict "leaseDuration" 15000 "renewDeadline" 10000 "retryPeriod" 2000 }}
{{- range $field, $usual := $millis }}
{{- $moment := toDate "2006 MST" "1970 UTC" | mustDateModify (get $election $field | default "0") }}
{{- $_ := set $millis $field ($moment.UnixMilli | default $usual) }}
{{- end }}
{{- if le $millis.leaseDuration $millis.renewDeadline }}
{{- fail "config.leaderElection.leaseDuration must be longer than renewDeadline, which is 10s by default." }}
{{- end }}
{{- if le (mul 10 $millis.renewDeadline) (mul 12 $millis.retryPeriod) }}
{{- fail "config.leaderElection.renewDeadline must be longer than 1.2 times retryPeriod, which is 2s by default." }}
{{- end }}
{{- end }}

{{- $resources := $config.resources | default dict }}
{{- if and $resources.excludeResourcePrefixes (eq (toString $resources.quotaCheckStrategy) "IgnoreUndeclared") (dig "QuotaCheckStrategy" true ($config.featureGates | default dict)) }}
{{- fail "config.resources.quotaCheckStrategy: IgnoreUndeclared cannot go with excludeResourcePrefixes. Keep one." }}
{{- end }}
{{- $inputs := dict }}
{{- range $resources.transformations }}
{{- if hasKey $inputs .input }}
{{- fail (printf "config.resources.transformations has the input %q twice. Keep one." .input) }}
{{- end }}
{{- $_ := set $inputs .input true }}
{{- end }}

{{- $names := dict }}
{{- $hasSources := dict }}
{{- range $mapping := $resources.deviceClassMappings }}
{{- if hasKey $names .name }}
{{- fail (printf "config.resources.deviceClassMappings has the name %q twice. List all its classes in one entry." .name) }}
{{- end }}
{{- $_ := set $names .name true }}
{{- range .deviceClassNames }}
{{- if and (hasKey $hasSources .) (not (and $mapping.sources (get $hasSources .))) }}
{{- fail (printf "config.resources.deviceClassMappings has the DeviceClass %q twice. Keep one, or give each entry a different counter." .) }}
{{- end }}
{{- $_ := set $hasSources . (not (empty $mapping.sources)) }}
{{- end }}
{{- end }}
