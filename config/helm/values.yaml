image:
  # Build the Dockerfile and push it where your nodes can pull it.
  repository: pykueue
  # By default, the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# Every replica serves webhooks, and one leads. They go to different nodes where there are any.
replicas: 2
# Lets evictions take only one replica at a time. A cluster of one node then cannot be drained.
podDisruptionBudget: false
# The Deployment's maxSurge and maxUnavailable. By default a rollout keeps one replica serving,
# except with hostNetwork, where a new pod may need the ports of an old one.
rollingUpdate: {}

# For a control plane that can reach nodes but not pods. A node then has room for one replica.
hostNetwork: false
# By default ClusterFirst, or with hostNetwork ClusterFirstWithHostNet.
dnsPolicy: ""
# By default webhook: 9443, metrics: 8443, visibility: 8082 and health: 8081.
ports: {}

# A Kueue Configuration of version v1beta2. Only the kinds in integrations.frameworks get RBAC and
# webhooks. The chart sets namespace, health, webhook, visibilityServer, metrics.bindAddress and
# internalCertManagement.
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
      - ray.io/rayservice
      - workload.codeflare.dev/appwrapper
      - trainer.kubeflow.org/trainjob
      - pod
      - deployment
      - statefulset
      - leaderworkerset.x-k8s.io/leaderworkerset
  # Quota for devices, which docs/devices.md describes, is set up like this:
  # resources:
  #   deviceClassMappings:
  #     - {name: example.com/gpu, deviceClassNames: [gpu.example.com]}

# Declarations of further job kinds: see docs/job-kinds.md.
jobKinds: []

# debug, info, error or panic.
logLevel: info

crds:
  # False leaves the CRDs to someone else. Uninstalling never deletes them.
  install: true

visibility:
  # While an APIService is down, no namespace in the cluster finishes deleting. False also turns
  # the visibility server off, unless config.featureGates.VisibilityOnDemand is true.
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
  # A ConfigMap for Grafana's dashboard sidecar. Its Quota panels need
  # config.metrics.enableClusterQueueResources, so this turns that on unless you set it.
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
# By default the image's user, 65532, or the one that the platform assigns, as OpenShift does.
runAsUser: null
