# Quota for whole GPUs, and for the memory of GPU partitions. ../devices-config.yaml names the two.
apiVersion: kueue.x-k8s.io/v1beta2
kind: ResourceFlavor
metadata:
  name: devices
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata:
  name: devices
spec:
  namespaceSelector: {}
  resourceGroups:
  - coveredResources: [example.com/gpu, example.com/gpu-memory]
    flavors:
    - name: devices
      resources:
      - {name: example.com/gpu, nominalQuota: 6}
      - {name: example.com/gpu-memory, nominalQuota: 80Gi}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: LocalQueue
metadata:
  name: devices
spec:
  clusterQueue: devices
