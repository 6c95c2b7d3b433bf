apiVersion: v1
kind: Pod
metadata:
  name: solo
  labels:
    kueue.x-k8s.io/queue-name: serving
spec:
  restartPolicy: Never
  containers:
    - name: main
      image: registry.k8s.io/pause:3.10
      resources:
        requests:
          cpu: 100m
