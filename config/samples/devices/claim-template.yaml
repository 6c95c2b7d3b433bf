# A Job of two pods, each of which gets two GPUs of one model by a claim template.
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata:
  name: two-h100
spec:
  spec:
    devices:
      requests:
      - name: gpus
        exactly:
          deviceClassName: gpu.example.com
          count: 2
          selectors:
          - cel: {expression: "device.attributes['gpu.example.com'].model == 'h100'"}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: train
  labels:
    kueue.x-k8s.io/queue-name: devices
spec:
  parallelism: 2
  completions: 2
  template:
    spec:
      restartPolicy: Never
      resourceClaims:
      - {name: gpus, resourceClaimTemplateName: two-h100}
      containers:
      - name: main
        image: busybox:1.37
        command: [sleep, "3600"]
        resources:
          claims: [{name: gpus}]
