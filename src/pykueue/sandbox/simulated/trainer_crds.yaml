# Just enough of Trainer's kinds and of JobSet for their simulated operators. Unknown fields are kept.
# Defaults are those that the real CRDs and webhooks fill in. One List, so that they can share parts.
apiVersion: v1
kind: List
items:
- apiVersion: apiextensions.k8s.io/v1
  kind: CustomResourceDefinition
  metadata:
    name: jobsets.jobset.x-k8s.io
  spec:
    group: jobset.x-k8s.io
    scope: Namespaced
    names: {kind: JobSet, plural: jobsets}
    versions:
    - name: v1alpha2
      served: true
      storage: true
      additionalPrinterColumns:
      - {name: TerminalState, type: string, jsonPath: .status.terminalState}
      - {name: Restarts, type: integer, jsonPath: .status.restarts}
      - {name: Suspended, type: boolean, jsonPath: .spec.suspend}
      - &age {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      subresources:
        status: {}
      schema:
        openAPIV3Schema:
          description: A group of Jobs, run by the sandbox's simulated operator.
          <<: &open {type: object, x-kubernetes-preserve-unknown-fields: true}
          required: [spec]
          properties:
            status: *open
            spec: &jobSetSpec
              <<: *open
              required: [replicatedJobs]
              properties:
                suspend: {type: boolean, default: false}
                failurePolicy:
                  <<: *open
                  properties:
                    maxRestarts: {type: integer}
                replicatedJobs:
                  type: array
                  items:
                    <<: *open
                    required: [name, template]
                    properties:
                      name: &text {type: string, minLength: 1}
                      replicas: {type: integer, minimum: 0, default: 1}
                      dependsOn:
                        type: array
                        items:
                          type: object
                          required: [name, status]
                          properties:
                            name: *text
                            status: {type: string, enum: [Ready, Complete]}
                      template:
                        <<: *open
                        required: [spec]
                        properties:
                          spec:
                            <<: *open
                            required: [template]
                            properties:
                              completionMode: {type: string, default: Indexed}
                              template:
                                <<: *open
                                required: [spec]
                                properties:
                                  spec:
                                    <<: *open
                                    required: [containers]
                                    properties:
                                      restartPolicy: {type: string, default: OnFailure}
                                      containers: &named
                                        type: array
                                        items: {<<: *open, required: [name], properties: {name: *text}}

- apiVersion: apiextensions.k8s.io/v1
  kind: CustomResourceDefinition
  metadata:
    name: clustertrainingruntimes.trainer.kubeflow.org
  spec:
    group: trainer.kubeflow.org
    scope: Cluster
    names: {kind: ClusterTrainingRuntime, plural: clustertrainingruntimes}
    versions: &runtimeVersions
    - name: v1alpha1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          description: The JobSet template from which the sandbox's simulated Trainer makes TrainJobs.
          <<: *open
          required: [spec]
          properties:
            spec:
              <<: *open
              required: [template]
              properties:
                mlPolicy:
                  <<: *open
                  properties:
                    numNodes: {type: integer, default: 1}
                    mpi: *open
                template:
                  <<: *open
                  required: [spec]
                  properties:
                    spec: *jobSetSpec

- apiVersion: apiextensions.k8s.io/v1
  kind: CustomResourceDefinition
  metadata:
    name: trainingruntimes.trainer.kubeflow.org
  spec:
    group: trainer.kubeflow.org
    scope: Namespaced
    names: {kind: TrainingRuntime, plural: trainingruntimes}
    versions: *runtimeVersions

- apiVersion: apiextensions.k8s.io/v1
  kind: CustomResourceDefinition
  metadata:
    name: trainjobs.trainer.kubeflow.org
  spec:
    group: trainer.kubeflow.org
    scope: Namespaced
    names: {kind: TrainJob, plural: trainjobs}
    versions:
    - name: v1alpha1
      served: true
      storage: true
      additionalPrinterColumns:
      - {name: State, type: string, jsonPath: ".status.conditions[-1:].type"}
      - *age
      subresources:
        status: {}
      schema:
        openAPIV3Schema:
          description: A training job, run by the sandbox's simulated Trainer.
          <<: *open
          required: [spec]
          properties:
            status: *open
            spec:
              <<: *open
              required: [runtimeRef]
              properties:
                suspend: {type: boolean, default: false}
                managedBy: {type: string, default: trainer.kubeflow.org/trainjob-controller}
                activeDeadlineSeconds: {type: integer, minimum: 1}
                runtimeRef:
                  type: object
                  required: [name]
                  x-kubernetes-validations: &immutable
                  - {rule: self == oldSelf, message: field is immutable}
                  properties:
                    name: {type: string, maxLength: 253, pattern: "^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$"}
                    apiGroup: {type: string, enum: [trainer.kubeflow.org], default: trainer.kubeflow.org}
                    kind:
                      type: string
                      enum: [ClusterTrainingRuntime, TrainingRuntime]
                      default: ClusterTrainingRuntime
                trainer:
                  <<: *open
                  x-kubernetes-validations: *immutable
                  properties:
                    numNodes: {type: integer}
                    resourcesPerNode: *open
                runtimePatches:
                  type: array
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [manager]
                  items:
                    <<: *open
                    required: [manager]
                    properties:
                      manager: *text
                      trainingRuntimeSpec:
                        type: object
                        properties:
                          template:
                            <<: *open
                            properties:
                              spec:
                                type: object
                                properties:
                                  replicatedJobs: *named
