# A RayService with a head and two workers, in the LocalQueue of queues.yaml. It needs KubeRay.
apiVersion: ray.io/v1
kind: RayService
metadata:
  name: translate
  labels:
    kueue.x-k8s.io/queue-name: lq
spec:
  serveConfigV2: |
    applications:
      - {name: translate, import_path: "translate:app"}
  rayClusterConfig:
    headGroupSpec:
      rayStartParams: {}
      template:
        spec:
          containers:
            - name: ray-head
              image: registry.example.com/translate:1.0
              resources:
                requests: {cpu: 1, memory: 2Gi}
    workerGroupSpecs:
      - groupName: serve
        replicas: 2
        minReplicas: 2
        maxReplicas: 2
        rayStartParams: {}
        template:
          spec:
            containers:
              - name: ray-worker
                image: registry.example.com/translate:1.0
                resources:
                  requests: {cpu: 2, memory: 4Gi}
