# A Job that needs two new nodes.
apiVersion: batch/v1
kind: Job
metadata:
  name: train
  labels:
    kueue.x-k8s.io/queue-name: burst
  annotations:
    provreq.kueue.x-k8s.io/simWaitSeconds: "20"  # how long the sandbox takes to add them
spec:
  parallelism: 2
  completions: 2
  template:
    spec:
      restartPolicy: Never
      containers:
      - name: main
        image: busybox:1.37
        command: [sleep, "3600"]
        resources:
          limits: {nvidia.com/gpu: 8}
