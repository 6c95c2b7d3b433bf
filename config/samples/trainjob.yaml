# A runtime, and a TrainJob that uses it, for the queues of queues.yaml. It is charged 7 CPUs until
# its data is fetched, and 6 from then on.
apiVersion: trainer.kubeflow.org/v1alpha1
kind: TrainingRuntime
metadata:
  name: fetch-and-train
spec:
  mlPolicy:
    numNodes: 1
    torch: {}
  template:
    spec:
      replicatedJobs:
        - name: dataset-initializer
          template:
            metadata:
              labels: {trainer.kubeflow.org/trainjob-ancestor-step: dataset-initializer}
            spec:
              template:
                metadata:
                  annotations: {sim/run-seconds: "2"}  # how long it runs in the sandbox
                spec:
                  containers:
                    - name: dataset-initializer
                      image: busybox:1.37
                      command: [sleep, "2"]
                      resources:
                        requests: {cpu: 1}
        - name: node
          dependsOn:
            - {name: dataset-initializer, status: Complete}
          template:
            metadata:
              labels: {trainer.kubeflow.org/trainjob-ancestor-step: trainer}
            spec:
              template:
                spec:
                  containers:
                    - name: node
                      image: busybox:1.37
                      command: [sleep, "600"]
---
apiVersion: trainer.kubeflow.org/v1alpha1
kind: TrainJob
metadata:
  name: finetune
  labels:
    kueue.x-k8s.io/queue-name: lq
spec:
  runtimeRef: {kind: TrainingRuntime, name: fetch-and-train}
  trainer:
    numNodes: 3
    resourcesPerNode:
      requests: {cpu: 2, memory: 4Gi}
