# Just enough of two third-party kinds for their simulated operators. Unknown fields are kept.
# Defaults are those that the real CRDs and webhooks fill in.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: pytorchjobs.kubeflow.org
spec:
  group: kubeflow.org
  scope: Namespaced
  names: {kind: PyTorchJob, plural: pytorchjobs}
  versions:
  - name: v1
    served: true
    storage: true
    additionalPrinterColumns:
    - {name: State, type: string, jsonPath: ".status.conditions[-1:].type"}
    - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
    subresources:
      status: {}
      scale:
        specReplicasPath: .spec.pytorchReplicaSpecs.Worker.replicas
        statusReplicasPath: .status.replicaStatuses.Worker.active
    schema:
      openAPIV3Schema:
        description: A PyTorch training job, run by the sandbox's simulated operator.
        <<: &open {type: object, x-kubernetes-preserve-unknown-fields: true}
        required: [spec]
        properties:
          status: *open
          spec:
            <<: *open
            required: [pytorchReplicaSpecs]
            properties:
              pytorchReplicaSpecs:
                type: object
                additionalProperties:
                  <<: *open
                  properties:
                    replicas: {type: integer}
                    template: *open
              runPolicy:
                <<: *open
                properties:
                  suspend: {type: boolean, default: false}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: leaderworkersets.leaderworkerset.x-k8s.io
spec:
  group: leaderworkerset.x-k8s.io
  scope: Namespaced
  names: {kind: LeaderWorkerSet, plural: leaderworkersets, shortNames: [lws]}
  versions:
  - name: v1
    served: true
    storage: true
    additionalPrinterColumns:
    - {name: Ready, type: integer, jsonPath: .status.readyReplicas}
    - {name: Desired, type: integer, jsonPath: .spec.replicas}
    - {name: Up-to-date, type: integer, jsonPath: .status.updatedReplicas}
    - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
    subresources:
      status: {}
      scale:
        specReplicasPath: .spec.replicas
        statusReplicasPath: .status.replicas
    schema:
      openAPIV3Schema:
        description: Groups of a leader and its workers, run by the sandbox's simulated operator.
        <<: &open {type: object, x-kubernetes-preserve-unknown-fields: true}
        required: [spec]
        properties:
          status: *open
          spec:
            <<: *open
            required: [leaderWorkerTemplate]
            properties:
              replicas: {type: integer, default: 1}
              startupPolicy:
                type: string
                enum: [LeaderCreated, LeaderReady]
                default: LeaderCreated
              leaderWorkerTemplate:
                <<: *open
                required: [workerTemplate]
                properties:
                  size: {type: integer, default: 1}
                  restartPolicy: {type: string, default: RecreateGroupOnPodRestart}
                  leaderTemplate: *open
                  workerTemplate: *open
              rolloutStrategy:
                <<: *open
                default: {}
                properties:
                  type: {type: string, enum: [RollingUpdate], default: RollingUpdate}
                  rollingUpdateConfiguration:
                    <<: *open
                    default: {}
                    properties:
                      maxSurge: {x-kubernetes-int-or-string: true, default: 0}
                      maxUnavailable: {x-kubernetes-int-or-string: true, default: 1}
                      partition: {type: integer, default: 0}
