apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../../default]
components: [../../monitoring]
# The default Configuration, with the metrics that the dashboard's Quota panels need.
configMapGenerator:
  - name: kueue-manager-config
    namespace: kueue-system
    behavior: replace
    files: [controller_manager_config.yaml]
