apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: web
  labels:
    kueue.x-k8s.io/queue-name: serving
spec:
  replicas: 3
  serviceName: web
  podManagementPolicy: Parallel
  selector:
    matchLabels:
      app: web
  template:
    metadata:
      labels:
        app: web
    spec:
      containers:
        - name: main
          image: registry.k8s.io/pause:3.10
          resources:
            requests:
              cpu: 100m
