# A Job that can be resized while it runs. queues.yaml has quota for four of its pods.
apiVersion: batch/v1
kind: Job
metadata:
  name: render
  labels:
    kueue.x-k8s.io/queue-name: lq
  annotations:
    kueue.x-k8s.io/elastic-job: "true"
spec:
  parallelism: 2
  completions: 100
  template:
    spec:
      restartPolicy: Never
      containers:
      - name: main
        image: busybox:1.37
        command: [sleep, "600"]
        resources:
          requests: {cpu: 2, memory: 1Gi}
