# A SparkApplication for the queues of queues.yaml. It is charged 5 CPUs and 12901Mi of memory.
# The manager needs the framework sparkoperator.k8s.io/sparkapplication, and its feature gate.
apiVersion: sparkoperator.k8s.io/v1beta2
kind: SparkApplication
metadata:
  name: pi
  labels:
    kueue.x-k8s.io/queue-name: lq
spec:
  type: Python
  mode: cluster
  sparkVersion: 4.0.1
  image: spark:4.0.1
  mainApplicationFile: local:///opt/spark/examples/src/main/python/pi.py
  driver:
    cores: 1
    memory: 1g  # the pod requests 1433Mi
    serviceAccount: spark-operator-spark
  executor:
    instances: 2
    cores: 2
    memory: 4g  # each pod requests 5734Mi
