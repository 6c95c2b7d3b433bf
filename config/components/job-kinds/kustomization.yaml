# Passes the manager job-kinds.yaml from the ConfigMap kueue-job-kinds, which is yours to generate.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - target: {kind: Deployment}
    patch: |
      - op: add
        path: /spec/template/spec/containers/0/args/-
        value: --job-kinds=/etc/kueue/job-kinds/job-kinds.yaml
      - op: add
        path: /spec/template/spec/volumes/-
        value: {name: job-kinds, configMap: {name: kueue-job-kinds}}
      - op: add
        path: /spec/template/spec/containers/0/volumeMounts/-
        value: {name: job-kinds, mountPath: /etc/kueue/job-kinds, readOnly: true}
