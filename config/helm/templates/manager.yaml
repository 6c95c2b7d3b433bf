apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "pykueue.metadata" (list . "kueue-controller-manager" "namespaced") | nindent 2 }}
spec:
  replicas: {{ .Values.replicas }}
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels:
      {{- include "pykueue.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (include "pykueue.selector" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      annotations:
        {{- merge (dict "checksum/config" (list .Values.config .Values.jobKinds | toJson | sha256sum)) .Values.podAnnotations | toYaml | nindent 8 }}
    spec:
      serviceAccountName: kueue-controller-manager
      enableServiceLinks: false
      terminationGracePeriodSeconds: 30
      securityContext:
        runAsNonRoot: true
        {{- with .Values.runAsUser }}
        runAsUser: {{ int64 . }}
        {{- end }}
        seccompProfile: {type: RuntimeDefault}
      {{- range $field := list "imagePullSecrets" "priorityClassName" "nodeSelector" "tolerations" "affinity" }}
      {{- with get $.Values $field }}
      {{- dict $field . | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "pykueue.selector" . | nindent 14 }}
      containers:
        - name: manager
          image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - manager
            - --config=/etc/kueue/config/controller_manager_config.yaml
            - --zap-log-level={{ .Values.logLevel }}
            {{- if .Values.jobKinds }}
            - --job-kinds=/etc/kueue/job-kinds/job-kinds.yaml
            {{- end }}
          ports:
            - {name: webhook-server, containerPort: 9443}
            - {name: metrics, containerPort: 8443}
            - {name: visibility, containerPort: 8082}
            - {name: health, containerPort: 8081}
          startupProbe:
            httpGet: {path: /healthz, port: health}
            periodSeconds: 1
            failureThreshold: 120
          livenessProbe:
            httpGet: {path: /healthz, port: health}
            periodSeconds: 20
            timeoutSeconds: 10
          readinessProbe:
            httpGet: {path: /readyz, port: health}
            periodSeconds: 5
            timeoutSeconds: 5
          lifecycle:
            # Webhook calls keep coming until the API server sees the endpoint gone.
            preStop:
              sleep: {seconds: 3}
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/kueue/config, readOnly: true}
            - {name: tmp, mountPath: /tmp}
            {{- if .Values.certManager.enabled }}
            - {name: cert, mountPath: /tmp/k8s-webhook-server/serving-certs, readOnly: true}
            {{- end }}
            {{- if .Values.jobKinds }}
            - {name: job-kinds, mountPath: /etc/kueue/job-kinds, readOnly: true}
            {{- end }}
      volumes:
        - name: config
          configMap: {name: kueue-manager-config}
        # In memory, because the serving key passes through it.
        - name: tmp
          emptyDir: {medium: Memory, sizeLimit: 8Mi}
        {{- if .Values.certManager.enabled }}
        - name: cert
          secret: {secretName: kueue-serving-cert}
        {{- end }}
        {{- if .Values.jobKinds }}
        - name: job-kinds
          configMap: {name: kueue-job-kinds}
        {{- end }}
{{- range $name, $service := dict
  "kueue-webhook-service" (list "webhook-service" 443 "webhook-server")
  "kueue-controller-manager-metrics-service" (list "metrics-service" 8443 "metrics")
  "kueue-visibility-server" (list "visibility-service" 443 "visibility") }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "pykueue.metadata" (list $ $name "namespaced") | nindent 2 }}
    app.kubernetes.io/component: {{ first $service }}
spec:
  selector:
    {{- include "pykueue.selector" $ | nindent 4 }}
  ports:
    - {name: https, port: {{ index $service 1 }}, targetPort: {{ last $service }}}
{{- end }}
