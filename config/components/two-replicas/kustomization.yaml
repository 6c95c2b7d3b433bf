# Keeps the manager at two replicas, of which evictions may take only one at a time.
# A cluster of one node then cannot be drained.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources: [disruption-budget.yaml]
replicas:
  - {name: kueue-controller-manager, count: 2}
