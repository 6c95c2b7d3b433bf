apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - namespace.yaml
  - ../../crds
  - rbac.yaml
  - roles.yaml
  - own-certificates.yaml
  - manager.yaml
  - webhooks.yaml
  - visibility.yaml
configMapGenerator:
  - name: kueue-manager-config
    namespace: kueue-system
    files: [controller_manager_config.yaml]
