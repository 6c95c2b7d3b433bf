# Two groups, each of a leader and two workers.
apiVersion: leaderworkerset.x-k8s.io/v1
kind: LeaderWorkerSet
metadata:
  name: llm
  labels:
    kueue.x-k8s.io/queue-name: serving
spec:
  replicas: 2
  leaderWorkerTemplate:
    size: 3
    leaderTemplate:
      spec:
        containers:
          - name: main
            image: registry.k8s.io/pause:3.10
            resources:
              requests:
                cpu: 100m
    workerTemplate:
      spec:
        containers:
          - name: main
            image: registry.k8s.io/pause:3.10
            resources:
              requests:
                cpu: 100m
