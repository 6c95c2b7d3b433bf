image:
  # Build the Dockerfile and push it where your nodes can pull it.
  repository: pykueue
  # By default, the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# Every replica serves webhooks, and one leads. More than one brings a PodDisruptionBudget.
replicas: 1

# A Kueue Configuration, without apiVersion and kind. Only the kinds in integrations.frameworks
# get RBAC and webhooks. The ports, the namespace and internalCertManagement are the chart's.
config:
  integrations:
    frameworks:
      - batch/job
      - kubeflow.org/pytorchjob
      - kubeflow.org/tfjob
      - kubeflow.org/xgboostjob
      - kubeflow.org/paddlejob
      - kubeflow.org/jaxjob
      - kubeflow.org/mpijob
      - jobset.x-k8s.io/jobset
      - ray.io/raycluster
      - ray.io/rayjob
      - workload.codeflare.dev/appwrapper
      - pod
      - deployment
      - statefulset
      - leaderworkerset.x-k8s.io/leaderworkerset

# Declarations of further job kinds: see docs/job-kinds.md.
jobKinds: []

# debug, info, error or panic.
logLevel: info

crds:
  # False leaves the CRDs to someone else. Uninstalling never deletes them.
  install: true

visibility:
  # While an APIService is down, no namespace in the cluster finishes deleting.
  apiServices: true

certManager:
  # Take the serving certificate from cert-manager. By default the manager makes its own.
  enabled: false
  # By default, a self-signed Issuer.
  issuerRef: {}

monitoring:
  # These two need the Prometheus Operator's CRDs.
  serviceMonitor: false
  alerts: false
  # The labels by which your Prometheus selects both, such as release: kube-prometheus-stack.
  labels: {}
  # A ConfigMap for Grafana's dashboard sidecar.
  dashboard: false

# The manager uses one core at most.
resources:
  requests:
    cpu: 500m
    memory: 512Mi
  limits:
    memory: 512Mi

podAnnotations: {}
podLabels: {}
priorityClassName: ""
nodeSelector: {}
tolerations: []
affinity: {}
# Set to null where the platform assigns users, as OpenShift does.
runAsUser: 65532
