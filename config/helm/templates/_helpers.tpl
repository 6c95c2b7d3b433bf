{{/* Names are Kueue's and do not depend on the release: a cluster has one queueing controller. */}}

{{- define "pykueue.selector" -}}
app.kubernetes.io/name: pykueue
control-plane: controller-manager
{{- end }}

{{/* Takes the root, a name, and optionally "namespaced". */}}
{{- define "pykueue.metadata" -}}
name: {{ index . 1 }}
{{- if has "namespaced" (rest .) }}
namespace: {{ (first .).Release.Namespace }}
{{- end }}
labels:
  app.kubernetes.io/name: pykueue
{{- end }}

{{- define "pykueue.account" -}}
- kind: ServiceAccount
  name: kueue-controller-manager
  namespace: {{ .Release.Namespace }}
{{- end }}

{{/* Binds a role to the manager. Takes the same as pykueue.metadata. */}}
{{- define "pykueue.binding" -}}
{{- $kind := ternary "Role" "ClusterRole" (has "namespaced" (rest .)) -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  {{- include "pykueue.metadata" . | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ index . 1 }}}
subjects:
  {{- include "pykueue.account" (first .) | nindent 2 }}
{{- end }}

{{/* Takes the root and the path of a file that the chart must have. */}}
{{- define "pykueue.file" -}}
{{- (first .).Files.Get (last .) | required (printf "This copy of the chart lacks %s. Take all of config/helm." (last .)) }}
{{- end }}

{{/* The rows of kinds.yaml that are turned on, and one for each declared kind. Serving kinds bring pods,
RayServices their clusters, and TrainJobs their JobSets. */}}
{{- define "pykueue.kinds" -}}
{{- $table := include "pykueue.file" (list . "kinds.yaml") | fromYaml }}
{{- $enabled := dict }}
{{- range ((.Values.config).integrations).frameworks | default (list "batch/job") }}
{{- $name := . }}
{{- with get $table $name }}
{{- $_ := set $enabled $name . }}
{{- if .serving }}{{ $_ := set $enabled "pod" $table.pod }}{{ end }}
{{- end }}
{{- end }}
{{- $external := ((.Values.config).integrations).externalFrameworks | default list }}
{{- range $parent, $name := dict "ray.io/rayservice" "ray.io/raycluster" "trainer.kubeflow.org/trainjob" "jobset.x-k8s.io/jobset" }}
{{- $child := get $table $name }}
{{- if and (hasKey $enabled $parent) (not (has (printf "%s.%s.%s" $child.kind $child.version $child.group) $external)) }}
{{- $_ := set $enabled $name $child }}
{{- end }}
{{- end }}
{{- range .Values.jobKinds }}
{{- $rights := dict "" (list "patch" "delete") "finalizers" (list "update") }}
{{- if .status.resetSuspended }}{{ $_ := set $rights "status" (list "patch") }}{{ end }}
{{- $row := dict "rights" $rights "roles" true "hook" (printf "%s.%s" .job.kind .job.group) }}
{{- $_ := set $enabled (printf "%s/%s" .job.group (lower .job.kind)) (merge $row .job) }}
{{- end }}
{{- toYaml $enabled }}
{{- end }}

{{- define "pykueue.ports" -}}
{{- $usual := dict "webhook" 9443 "metrics" 8443 "visibility" 8082 "health" 8081 }}
{{- merge dict (.Values.ports | default dict) $usual | toYaml }}
{{- end }}

{{/* Not empty if the manager runs its visibility server. */}}
{{- define "pykueue.servesVisibility" -}}
{{- if dig "VisibilityOnDemand" .Values.visibility.apiServices ((.Values.config).featureGates | default dict) }}true{{ end }}
{{- end }}

{{/* Not empty if the replicas elect a leader. */}}
{{- define "pykueue.elects" -}}
{{- if ne (toJson ((.Values.config).leaderElection).leaderElect) "false" }}true{{ end }}
{{- end }}

{{- define "pykueue.configuration" -}}
{{- $fixed := dict "apiVersion" "config.kueue.x-k8s.io/v1beta2" "kind" "Configuration" }}
{{- if .Values.certManager.enabled }}
{{- $_ := set $fixed "internalCertManagement" (dict "enable" false) }}
{{- end }}
{{- if not (include "pykueue.servesVisibility" .) }}
{{- $_ := set $fixed "featureGates" (dict "VisibilityOnDemand" false) }}
{{- end }}
{{- with (.Values.ports).webhook }}{{ $_ := set $fixed "webhook" (dict "port" .) }}{{ end }}
{{- with (.Values.ports).visibility }}{{ $_ := set $fixed "visibilityServer" (dict "bindPort" .) }}{{ end }}
{{- with (.Values.ports).metrics }}{{ $_ := set $fixed "metrics" (dict "bindAddress" (printf ":%v" .)) }}{{ end }}
{{- with (.Values.ports).health }}{{ $_ := set $fixed "health" (dict "healthProbeBindAddress" (printf ":%v" .)) }}{{ end }}
{{- $config := mergeOverwrite (.Values.config | default dict | deepCopy) $fixed }}
{{- if and .Values.monitoring.dashboard (kindIs "invalid" ($config.metrics).enableClusterQueueResources) }}
{{- $_ := set $config "metrics" (set ($config.metrics | default dict) "enableClusterQueueResources" true) }}
{{- end }}
{{- toYaml $config }}
{{- end }}

{{- define "pykueue.jobKinds" -}}
{{- range .Values.jobKinds }}
---
{{ merge (dict "apiVersion" "pykueue/v1" "kind" "JobKind") . | toYaml }}
{{- end }}
{{- end }}

{{/* The annotation by which cert-manager fills in caBundle. */}}
{{- define "pykueue.injectCA" -}}
{{- if .Values.certManager.enabled -}}
annotations:
  cert-manager.io/inject-ca-from: {{ .Release.Namespace }}/kueue-serving-cert
{{- end }}
{{- end }}

{{/* Takes the root and a path. */}}
{{- define "pykueue.hook" -}}
admissionReviewVersions: [v1]
sideEffects: None
clientConfig:
  service:
    name: kueue-webhook-service
    namespace: {{ (first .).Release.Namespace }}
    path: {{ last . }}
{{- end }}

{{/* The manager checks its own writes itself, and a call for each would halve their rate. */}}
{{- define "pykueue.notOurs" -}}
- name: not-from-the-manager
  expression: request.userInfo.username != "system:serviceaccount:{{ .Release.Namespace }}:kueue-controller-manager"
{{- end }}

{{- define "pykueue.managedNamespaces" -}}
{{- $selector := (.Values.config).managedJobsNamespaceSelector | default dict | deepCopy }}
{{- $rule := dict "key" "kubernetes.io/metadata.name" "operator" "NotIn" "values" (list "kube-system" .Release.Namespace) }}
{{- $_ := set $selector "matchExpressions" (append ($selector.matchExpressions | default list) $rule) }}
{{- dict "namespaceSelector" $selector | toYaml }}
{{- end }}

{{/* CEL for "this object says that it is queued". Takes object or oldObject. */}}
{{- define "pykueue.isQueued" -}}
{{ . }}.metadata.?labels["kueue.x-k8s.io/queue-name"].hasValue() ||
{{ . }}.metadata.?labels["kueue.x-k8s.io/managed"].hasValue() ||
{{ . }}.metadata.?annotations["kueue.x-k8s.io/pod-suspending-parent"].hasValue()
{{- end }}

{{- define "pykueue.isOrWasQueued" -}}
{{ include "pykueue.isQueued" "object" }} ||
oldObject != null && (
{{- include "pykueue.isQueued" "oldObject" | nindent 0 }})
{{- end }}

{{/* Takes a row of kinds.yaml, whether its updates are mutated too, and "mutate" or "validate". */}}
{{- define "pykueue.rule" -}}
{{- $kind := first . -}}
- apiGroups: [{{ quote $kind.group }}]
  apiVersions: [{{ $kind.version }}]
  resources: [{{ $kind.plural }}{{ if $kind.status }}, {{ $kind.plural }}/status{{ end }}]
  operations: [CREATE{{ if or $kind.serving (index . 1) (eq (last .) "validate") }}, UPDATE{{ end }}]
{{- end }}
