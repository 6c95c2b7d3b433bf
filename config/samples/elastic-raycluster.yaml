# A RayCluster that Ray's autoscaler resizes, in the LocalQueue of queues.yaml. It needs KubeRay.
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: explore
  labels:
    kueue.x-k8s.io/queue-name: lq
  annotations:
    kueue.x-k8s.io/elastic-job: "true"
spec:
  enableInTreeAutoscaling: true
  headGroupSpec:
    rayStartParams: {}
    template:
      spec:
        containers:
          - name: ray-head
            image: rayproject/ray:2.46.0
            resources:
              requests: {cpu: 1, memory: 2Gi}
  workerGroupSpecs:
    - groupName: crunch
      replicas: 1
      minReplicas: 0
      maxReplicas: 10
      rayStartParams: {}
      template:
        spec:
          containers:
            - name: ray-worker
              image: rayproject/ray:2.46.0
              resources:
                requests: {cpu: 2, memory: 4Gi}
