{{- $jobs := include "pykueue.kinds" . | fromYaml }}
{{- $ours := dict
  "mutate" (list "ClusterQueue" "ResourceFlavor" "Workload")
  "validate" (list "ClusterQueue" "Cohort" "ResourceFlavor" "Workload") }}
{{- range $verb, $phase := dict "mutate" "mutating" "validate" "validating" }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: {{ title $phase }}WebhookConfiguration
metadata:
  {{- include "pykueue.metadata" (list $ (printf "kueue-%s-webhook-configuration" $phase)) | nindent 2 }}
  {{- /* AKS would add rules to each namespaceSelector, and a server-side apply then conflicts. */}}
  {{- $unedited := dict "annotations" (dict "admissions.enforcer/disabled" "true") }}
  {{- merge $unedited (include "pykueue.injectCA" $ | fromYaml) | toYaml | nindent 2 }}
webhooks:
  {{- range get $ours $verb }}
  {{- $kind := dict "group" "kueue.x-k8s.io" "version" "v1beta2" "plural" (printf "%ss" (lower .)) "status" (and (eq . "Workload") (eq $verb "validate")) }}
  - name: {{ trunc 1 $verb }}{{ lower . }}.kb.io
    {{- include "pykueue.hook" (list $ (printf "/%s-kueue-x-k8s-io-v1beta2-%s" $verb (lower .))) | nindent 4 }}
    failurePolicy: Fail
    rules:
      {{- include "pykueue.rule" (list $kind false $verb) | nindent 6 }}
    matchConditions:
      {{- include "pykueue.notOurs" $ | nindent 6 }}
  {{- end }}
  {{- if eq $verb "mutate" }}
  # Keeps a job's owner from resuming a stop once an admin has set spec.active, even to false again.
  - name: stopped-workloads.kueue.x-k8s.io
    {{- include "pykueue.hook" (list $ "/mutate") | nindent 4 }}
    failurePolicy: Fail
    rules:
      - apiGroups: [kueue.x-k8s.io]
        apiVersions: [v1beta2]
        resources: [workloads]
        operations: [UPDATE]
    matchConditions:
      {{- include "pykueue.notOurs" $ | nindent 6 }}
      - name: is-resumable
        expression: oldObject.metadata.?annotations["pykueue/resumable"].hasValue()
      # A storage migration also sends updates that change nothing.
      - name: not-a-storage-migration
        expression: '!request.userInfo.username.contains("storage-version-migrator")'
  {{- end }}
  {{- range $jobs }}
  - name: {{ trunc 1 $verb }}{{ .hook | default .kind | lower }}.kb.io
    {{- include "pykueue.hook" (list $ (printf "/%s-%s-%s-%s" $verb (replace "." "-" .group) .version (lower .kind))) | nindent 4 }}
    failurePolicy: Fail
    rules:
      {{- include "pykueue.rule" (list . (ne .kind "Pod") $verb) | nindent 6 }}
    {{- include "pykueue.managedNamespaces" $ | nindent 4 }}
    matchConditions:
      {{- include "pykueue.notOurs" $ | nindent 6 }}
      - name: queued
        expression: >-
          {{- include "pykueue.isOrWasQueued" $ | nindent 10 }}
  {{- end }}
  {{- if eq $verb "validate" }}
  # For every kind's pods, but only for the edits that change what a pod is charged, or where it runs.
  - name: live-pods.kueue.x-k8s.io
    {{- include "pykueue.hook" (list $ "/validate") | nindent 4 }}
    failurePolicy: Fail
    rules:
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [pods, pods/resize]
        operations: [UPDATE]
    {{- include "pykueue.managedNamespaces" $ | nindent 4 }}
    matchConditions:
      {{- include "pykueue.notOurs" $ | nindent 6 }}
      - name: changes-its-charge
        expression: >-
          oldObject.metadata.?annotations["kueue.x-k8s.io/workload"].hasValue() &&
          (request.?subResource.orValue("") == "resize" ||
          object.spec.?schedulingGates != oldObject.spec.?schedulingGates ||
          object.metadata.?labels["kueue.x-k8s.io/podset"] != oldObject.metadata.?labels["kueue.x-k8s.io/podset"] ||
          ["kueue.x-k8s.io/workload", "kueue.x-k8s.io/workload-slice-name", "kueue.x-k8s.io/role-hash"].exists(key,
          object.metadata.?annotations[key] != oldObject.metadata.?annotations[key]))
  {{- end }}
  {{- if eq $verb "validate" }}
  # Only for a class with a bad value, so that others can be applied while the manager is down.
  - name: preemptible.kueue.x-k8s.io
    {{- include "pykueue.hook" (list $ "/validate") | nindent 4 }}
    failurePolicy: Fail
    rules:
      - apiGroups: [kueue.x-k8s.io]
        apiVersions: [v1beta2]
        resources: [workloadpriorityclasses]
        operations: [CREATE, UPDATE]
    matchConditions:
      {{- include "pykueue.notOurs" $ | nindent 6 }}
      - name: has-a-bad-value
        expression: >-
          !(object.metadata.?annotations["pykueue/preemptible"].orValue("true") in ["true", "false"])
  # Only warns, of pykueue's annotations where they have no effect, and so fails open.
  - name: annotations.kueue.x-k8s.io
    {{- include "pykueue.hook" (list $ "/validate") | nindent 4 }}
    failurePolicy: Ignore
    timeoutSeconds: 3
    rules:
      - apiGroups: [kueue.x-k8s.io]
        apiVersions: [v1beta2]
        resources: [localqueues, topologies, admissionchecks, workloadpriorityclasses]
        operations: [CREATE, UPDATE]
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [namespaces]
        operations: [CREATE, UPDATE]
    matchConditions:
      {{- include "pykueue.notOurs" $ | nindent 6 }}
      - name: has-such-a-key
        expression: >-
          object.metadata.?annotations.orValue({}).exists(key, key.contains("kueue")) ||
          object.metadata.?labels.orValue({}).exists(key, key.startsWith("pykueue/"))
  {{- end }}
  {{- if and (eq $verb "validate") (hasKey $jobs "batch/job") }}
  # Only warns, of misplaced labels and of Jobs that could never start, and so fails open.
  - name: cronjobs.kueue.x-k8s.io
    {{- include "pykueue.hook" (list $ "/validate") | nindent 4 }}
    failurePolicy: Ignore
    timeoutSeconds: 3
    rules:
      - apiGroups: [batch]
        apiVersions: [v1]
        resources: [cronjobs]
        operations: [CREATE, UPDATE]
    {{- include "pykueue.managedNamespaces" $ | nindent 4 }}
    matchConditions:
      {{- include "pykueue.notOurs" $ | nindent 6 }}
      - name: has-a-queueing-label
        expression: >-
          ["queue-name", "priority-class", "max-exec-time-seconds"].exists(name,
          object.metadata.?labels["kueue.x-k8s.io/" + name].hasValue()) ||
          object.spec.jobTemplate.?metadata.?labels["kueue.x-k8s.io/queue-name"].hasValue()
  {{- end }}
  {{- /* A pod that is not ours has nothing to validate. */}}
  {{- with ternary $jobs (omit $jobs "pod") (eq $verb "mutate") }}
  # Fails open, so that an outage of the manager stops nobody else's work.
  - name: unlabelled.kueue.x-k8s.io
    {{- include "pykueue.hook" (list $ (printf "/%s" $verb)) | nindent 4 }}
    failurePolicy: Ignore
    timeoutSeconds: 3
    {{- if eq $verb "mutate" }}
    # A later webhook may add the queue label. Only a webhook that has been called is called again.
    reinvocationPolicy: IfNeeded
    {{- end }}
    rules:
      {{- range . }}
      {{- include "pykueue.rule" (list . false $verb) | nindent 6 }}
      {{- end }}
    {{- include "pykueue.managedNamespaces" $ | nindent 4 }}
    matchConditions:
      {{- include "pykueue.notOurs" $ | nindent 6 }}
      - name: not-queued
        expression: >-
          !({{ include "pykueue.isOrWasQueued" $ | nindent 10 | trim }})
          {{- if eq $verb "mutate" }} || oldObject == null && !(
          object.?spec.?suspend.orValue(false) == true ||
          object.?spec.?runPolicy.?suspend.orValue(false) == true ||
          object.?spec.?schedulingGates.orValue([]).exists(gate, gate.name == "kueue.x-k8s.io/admission"))
          {{- end }}
      {{- if and (hasKey . "pod") (hasKey . "batch/job") }}
      - name: not-a-pod-of-an-admitted-job
        expression: >-
          !(request.kind.kind == "Pod" &&
          object.metadata.?annotations["kueue.x-k8s.io/workload"].hasValue() &&
          object.metadata.?ownerReferences.orValue([]).exists(owner,
          owner.apiVersion == "batch/v1" && owner.kind == "Job" && owner.?controller.orValue(false)))
      {{- end }}
  {{- end }}
{{- end }}
