apiVersion: v2
name: pykueue
description: Queues Kubernetes workloads against shared quota. A drop-in for Kueue.
type: application
# `make generate` writes these two from pyproject.toml.
version: "0.1.0"
appVersion: "0.1.0"
kubeVersion: ">=1.30.0-0"
