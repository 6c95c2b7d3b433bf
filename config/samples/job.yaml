# A Job that takes four of the five pods that queues.yaml allows, for a few seconds.
apiVersion: batch/v1
kind: Job
metadata:
  name: crunch
  labels:
    kueue.x-k8s.io/queue-name: lq
spec:
  parallelism: 4
  completions: 4
  template:
    metadata:
      annotations:
        sim/run-seconds: "3"  # for the sandbox, which runs no container
    spec:
      restartPolicy: Never
      containers:
      - name: main
        image: busybox:1.37
        command: [sleep, "3"]
        resources:
          requests: {cpu: 2, memory: 1Gi}
