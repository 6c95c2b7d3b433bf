# A StatefulSet for the queues of queues.yaml. Its pods stay gated until all of them fit.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: web
  labels:
    kueue.x-k8s.io/queue-name: lq
spec:
  replicas: 2
  serviceName: web
  podManagementPolicy: Parallel
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      containers:
      - name: nginx
        image: nginx:1.29-alpine
        resources:
          requests: {cpu: 1, memory: 512Mi}
