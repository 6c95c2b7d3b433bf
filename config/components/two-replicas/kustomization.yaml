apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources: [disruption-budget.yaml]
replicas:
  - {name: kueue-controller-manager, count: 2}
