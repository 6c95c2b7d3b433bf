# The sandbox's GPU nodes as blocks, racks and hosts, and two Jobs that must each stay in one rack.
# A rack has four nodes of eight GPUs.
apiVersion: kueue.x-k8s.io/v1beta2
kind: Topology
metadata:
  name: datacenter
spec:
  levels:  # from the widest to the narrowest
  - nodeLabel: cloud.provider.com/topology-block
  - nodeLabel: cloud.provider.com/topology-rack
  - nodeLabel: kubernetes.io/hostname
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ResourceFlavor
metadata:
  name: gpu-racks
spec:
  nodeLabels:
    cloud.provider.com/node-group: tas-group
  topologyName: datacenter
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata:
  name: gpu-racks
spec:
  namespaceSelector: {}
  resourceGroups:
  - coveredResources: [nvidia.com/gpu]
    flavors:
    - name: gpu-racks
      resources:
      - {name: nvidia.com/gpu, nominalQuota: 128}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: LocalQueue
metadata:
  name: racks
spec:
  clusterQueue: gpu-racks
---
# Starts on the four nodes of one rack, in the order of its indexes.
apiVersion: batch/v1
kind: Job
metadata:
  name: one-rack
  labels:
    kueue.x-k8s.io/queue-name: racks
spec:
  parallelism: 4
  completions: 4
  completionMode: Indexed
  template:
    metadata:
      annotations:
        kueue.x-k8s.io/podset-required-topology: cloud.provider.com/topology-rack
    spec:
      restartPolicy: Never
      containers:
      - name: main
        image: busybox:1.37
        command: [sleep, "3600"]
        resources:
          limits: {nvidia.com/gpu: 8}
---
# Waits although there is quota, since no rack has five nodes.
apiVersion: batch/v1
kind: Job
metadata:
  name: too-wide
  labels:
    kueue.x-k8s.io/queue-name: racks
spec:
  parallelism: 5
  completions: 5
  template:
    metadata:
      annotations:
        kueue.x-k8s.io/podset-required-topology: cloud.provider.com/topology-rack
    spec:
      restartPolicy: Never
      containers:
      - name: main
        image: busybox:1.37
        command: [sleep, "3600"]
        resources:
          limits: {nvidia.com/gpu: 8}
