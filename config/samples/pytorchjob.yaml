# A PyTorchJob with one worker, for the queues of queues.yaml. It counts against `pods` only.
apiVersion: kubeflow.org/v1
kind: PyTorchJob
metadata:
  name: train
  labels:
    kueue.x-k8s.io/queue-name: lq
spec:
  pytorchReplicaSpecs:
    Worker:
      replicas: 1
      restartPolicy: OnFailure
      template:
        spec:
          containers:
          - name: pytorch
            image: python:3.13-alpine
            command: [python, -c, "import time; time.sleep(600)"]
