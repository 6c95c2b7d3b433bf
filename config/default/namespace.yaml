apiVersion: v1
kind: Namespace
metadata:
  name: kueue-system
  labels:
    pod-security.kubernetes.io/warn: restricted
