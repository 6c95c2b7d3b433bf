# A queue whose jobs start only once the autoscaler has added their nodes.
apiVersion: kueue.x-k8s.io/v1beta2
kind: ProvisioningRequestConfig
metadata:
  name: all-at-once
spec:
  provisioningClassName: best-effort-atomic-scale-up.autoscaling.x-k8s.io
  managedResources: [nvidia.com/gpu]
  retryStrategy: {backoffBaseSeconds: 10}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: AdmissionCheck
metadata:
  name: gpu-nodes
spec:
  controllerName: kueue.x-k8s.io/provisioning-request
  parameters: {apiGroup: kueue.x-k8s.io, kind: ProvisioningRequestConfig, name: all-at-once}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ResourceFlavor
metadata:
  name: on-demand
spec:
  nodeLabels:
    cloud.provider.com/node-group: on-demand
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata:
  name: burst
spec:
  namespaceSelector: {}
  admissionChecksStrategy:
    admissionChecks:
    - name: gpu-nodes
      onFlavors: [on-demand]
  resourceGroups:
  - coveredResources: [nvidia.com/gpu]
    flavors:
    - name: on-demand
      resources:
      - {name: nvidia.com/gpu, nominalQuota: 64}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: LocalQueue
metadata:
  name: burst
spec:
  clusterQueue: burst
