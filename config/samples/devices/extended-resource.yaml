# A Job that requests GPUs of any model by their DeviceClass's extended resource.
apiVersion: batch/v1
kind: Job
metadata:
  name: tune
  labels:
    kueue.x-k8s.io/queue-name: devices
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
          limits: {example.com/gpu: 4}
