# The queue of queues.yaml with reservations, and with short jobs first.
apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata:
  name: training
  annotations:
    pykueue/reserve-after: 4h
    pykueue/order: ShortestFirst
spec:
  namespaceSelector: {}
  resourceGroups:
  - coveredResources: [nvidia.com/gpu]
    flavors:
    - name: gpu
      resources:
      - {name: nvidia.com/gpu, nominalQuota: 64}
