# A Job of three pods, each of which gets 20Gi of one card.
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata:
  name: medium-partition
spec:
  spec:
    devices:
      requests:
      - name: gpus
        exactly:
          deviceClassName: partition.example.com
          count: 1
          selectors:
          - cel: {expression: "device.attributes['partition.example.com'].profile == 'medium'"}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: infer
  labels:
    kueue.x-k8s.io/queue-name: devices
spec:
  parallelism: 3
  completions: 3
  template:
    spec:
      restartPolicy: Never
      resourceClaims:
      - {name: gpus, resourceClaimTemplateName: medium-partition}
      containers:
      - name: main
        image: busybox:1.37
        command: [sleep, "3600"]
        resources:
          claims: [{name: gpus}]
