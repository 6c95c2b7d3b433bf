apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources: [cert-manager.yaml]
configMapGenerator:
  - name: kueue-manager-config
    namespace: kueue-system
    behavior: replace
    files: [controller_manager_config.yaml]
patches:
  # The manager makes no certificates, so it loses the Secret and the rights for that.
  - target: {name: kueue-certificates-role|kueue-webhook-server-cert}
    patch: |
      {$patch: delete, kind: Any, metadata: {name: any}}
  - target:
      name: kueue-.*-webhook-configuration|.*\.visibility\.kueue\.x-k8s\.io|(clusterqueues|cohorts|localqueues|multikueueclusters|workloads)\.kueue\.x-k8s\.io
    patch: |
      kind: Any
      metadata:
        name: any
        annotations:
          cert-manager.io/inject-ca-from: kueue-system/kueue-serving-cert
  - target: {kind: Deployment}
    patch: |
      - op: add
        path: /spec/template/spec/volumes/-
        value: {name: cert, secret: {secretName: kueue-serving-cert}}
      - op: add
        path: /spec/template/spec/containers/0/volumeMounts/-
        value: {name: cert, mountPath: /tmp/k8s-webhook-server/serving-certs, readOnly: true}
  # Applies if ../../monitoring is listed before this component.
  - target: {kind: ServiceMonitor, name: kueue-controller-manager-metrics-monitor}
    patch: |
      - {op: replace, path: /spec/endpoints/0/tlsConfig/ca/secret/name, value: kueue-serving-cert}
