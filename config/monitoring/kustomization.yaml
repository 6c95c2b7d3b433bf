apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources: [alerts.yaml, service-monitor.yaml]
configMapGenerator:
  - name: kueue-dashboard
    namespace: kueue-system
    files: [pykueue.json=dashboard.json]
    options:
      disableNameSuffixHash: true
      labels: {app.kubernetes.io/name: pykueue, grafana_dashboard: "1"}
