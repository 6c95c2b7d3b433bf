apiVersion: apps/v1
kind: Deployment
metadata:
  name: api
  labels:
    kueue.x-k8s.io/queue-name: serving
spec:
  replicas: 2
  selector:
    matchLabels:
      app: api
  template:
    metadata:
      labels:
        app: api
    spec:
      containers:
        - name: main
          image: registry.k8s.io/pause:3.10
          resources:
            requests:
              cpu: 100m
