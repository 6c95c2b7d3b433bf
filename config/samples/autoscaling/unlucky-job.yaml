# A Job for which the sandbox's autoscaler fails once, and later takes its node back.
apiVersion: batch/v1
kind: Job
metadata:
  name: unlucky
  labels:
    kueue.x-k8s.io/queue-name: burst
  annotations:
    provreq.kueue.x-k8s.io/simFailures: "1"
    provreq.kueue.x-k8s.io/maxRunDurationSeconds: "15"
spec:
  parallelism: 1
  completions: 1
  template:
    spec:
      restartPolicy: Never
      containers:
      - name: main
        image: busybox:1.37
        command: [sleep, "3600"]
        resources:
          limits: {nvidia.com/gpu: 8}
