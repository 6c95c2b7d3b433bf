# Generated from src/pykueue/api/models by `make generate`. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: localqueues.kueue.x-k8s.io
  annotations:
    helm.sh/resource-policy: keep
spec:
  group: kueue.x-k8s.io
  names:
    kind: LocalQueue
    listKind: LocalQueueList
    plural: localqueues
    singular: localqueue
    shortNames:
    - queue
    - queues
    - lq
  scope: Namespaced
  conversion:
    strategy: Webhook
    webhook:
      clientConfig:
        service:
          name: kueue-webhook-service
          namespace: kueue-system
          path: /convert
      conversionReviewVersions:
      - v1
  versions:
  - name: v1beta1
    served: true
    storage: false
    deprecated: true
    deprecationWarning: This version is deprecated. Use v1beta2 instead.
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: ClusterQueue
      type: string
      jsonPath: .spec.clusterQueue
    - name: Pending Workloads
      type: integer
      jsonPath: .status.pendingWorkloads
    - name: Admitted Workloads
      type: integer
      jsonPath: .status.admittedWorkloads
    schema:
      openAPIV3Schema:
        description: A namespace's way into a ClusterQueue. Jobs name it in kueue.x-k8s.io/queue-name.
        type: object
        properties:
          apiVersion:
            description: The API group and version.
            type: string
          kind:
            description: The kind of object.
            type: string
          metadata:
            type: object
          spec:
            description: Where its Workloads go.
            type: object
            properties:
              clusterQueue:
                description: The ClusterQueue whose quota it uses. It cannot be changed.
                type: string
                maxLength: 253
                pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                x-kubernetes-validations:
                - message: field is immutable
                  rule: self == oldSelf
              stopPolicy:
                description: Hold admits nothing new. HoldAndDrain also evicts what runs.
                type: string
                default: None
                enum:
                - None
                - Hold
                - HoldAndDrain
              fairSharing:
                description: Its standing among the LocalQueues of a ClusterQueue that orders them by usage.
                type: object
                properties:
                  weight:
                    description: Usage is divided by this, so a greater weight gets more. With 0 it comes last.
                    anyOf:
                    - type: integer
                    - type: string
                    default: 1
                    pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                    x-kubernetes-int-or-string: true
          status:
            description: What waits and what is in use.
            type: object
            properties:
              conditions:
                description: Active says whether the queue can admit, and if not, why.
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
                items:
                  type: object
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  properties:
                    type:
                      description: What the condition is about.
                      type: string
                      maxLength: 316
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                    status:
                      description: Whether the condition is true.
                      type: string
                      enum:
                      - 'True'
                      - 'False'
                      - Unknown
                    reason:
                      description: Why, in one word, for programs.
                      type: string
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                    message:
                      description: Why, for people.
                      type: string
                      maxLength: 32768
                    lastTransitionTime:
                      description: When the status last changed.
                      type: string
                      format: date-time
                    observedGeneration:
                      description: The metadata.generation that it was worked out from.
                      type: integer
                      format: int64
                      minimum: 0
              pendingWorkloads:
                description: Workloads that wait for quota.
                type: integer
                format: int32
              reservingWorkloads:
                description: Unfinished Workloads that have quota reserved.
                type: integer
                format: int32
              admittedWorkloads:
                description: Unfinished Workloads that have quota reserved and have passed their admission checks.
                type: integer
                format: int32
              flavorsReservation:
                description: The quota that its Workloads have reserved.
                type: array
                maxItems: 64
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
                items:
                  type: object
                  required:
                  - name
                  - resources
                  properties:
                    name:
                      description: The flavor.
                      type: string
                      maxLength: 253
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                    resources:
                      description: What is reserved of each resource.
                      type: array
                      maxItems: 64
                      x-kubernetes-list-map-keys:
                      - name
                      x-kubernetes-list-type: map
                      items:
                        type: object
                        required:
                        - name
                        properties:
                          name:
                            description: The resource.
                            type: string
                          total:
                            description: The amount that is reserved.
                            anyOf:
                            - type: integer
                            - type: string
                            pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                            x-kubernetes-int-or-string: true
              flavorUsage:
                description: The quota of its admitted Workloads.
                type: array
                maxItems: 64
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
                items:
                  type: object
                  required:
                  - name
                  - resources
                  properties:
                    name:
                      description: The flavor.
                      type: string
                      maxLength: 253
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                    resources:
                      description: What is reserved of each resource.
                      type: array
                      maxItems: 64
                      x-kubernetes-list-map-keys:
                      - name
                      x-kubernetes-list-type: map
                      items:
                        type: object
                        required:
                        - name
                        properties:
                          name:
                            description: The resource.
                            type: string
                          total:
                            description: The amount that is reserved.
                            anyOf:
                            - type: integer
                            - type: string
                            pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                            x-kubernetes-int-or-string: true
              flavors:
                description: 'Not filled in: see the ClusterQueue and its ResourceFlavors.'
                type: array
                maxItems: 64
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
                items:
                  type: object
                  required:
                  - name
                  properties:
                    name:
                      description: The flavor.
                      type: string
                      maxLength: 253
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                    resources:
                      description: The resources that it has quota for.
                      type: array
                      maxItems: 64
                      x-kubernetes-list-type: set
                      items:
                        type: string
                    nodeLabels:
                      description: The labels of its nodes.
                      type: object
                      additionalProperties:
                        type: string
                      maxProperties: 8
                      x-kubernetes-map-type: atomic
                    nodeTaints:
                      description: The taints of its nodes.
                      type: array
                      maxItems: 8
                      x-kubernetes-list-type: atomic
                      items:
                        type: object
                        required:
                        - effect
                        - key
                        properties:
                          key:
                            description: The taint's key.
                            type: string
                          value:
                            description: The taint's value.
                            type: string
                          effect:
                            description: NoSchedule and NoExecute must be tolerated. PreferNoSchedule need not be.
                            type: string
                          timeAdded:
                            description: When a node got the taint. Queueing ignores it.
                            type: string
                            format: date-time
                    topology:
                      description: The layout of its nodes.
                      type: object
                      required:
                      - levels
                      - name
                      properties:
                        name:
                          description: The Topology.
                          type: string
                          maxLength: 253
                          pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                        levels:
                          description: Its node labels, from the top.
                          type: array
                          maxItems: 16
                          minItems: 1
                          x-kubernetes-list-type: atomic
                          items:
                            type: string
              fairSharing:
                description: Its past usage, when admission fair sharing is configured.
                type: object
                required:
                - weightedShare
                properties:
                  weightedShare:
                    description: Unused for a LocalQueue.
                    type: integer
                    format: int64
                  admissionFairSharingStatus:
                    description: The past usage by which LocalQueues take turns.
                    type: object
                    required:
                    - consumedResources
                    - lastUpdate
                    properties:
                      consumedResources:
                        description: A decaying average of what was in use.
                        type: object
                        additionalProperties:
                          anyOf:
                          - type: integer
                          - type: string
                          pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                          x-kubernetes-int-or-string: true
                      lastUpdate:
                        description: When it was last sampled.
                        type: string
                        format: date-time
  - name: v1beta2
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: ClusterQueue
      type: string
      jsonPath: .spec.clusterQueue
    - name: Pending Workloads
      type: integer
      jsonPath: .status.pendingWorkloads
    - name: Admitted Workloads
      type: integer
      jsonPath: .status.admittedWorkloads
    schema:
      openAPIV3Schema:
        description: A namespace's way into a ClusterQueue. Jobs name it in kueue.x-k8s.io/queue-name.
        type: object
        properties:
          apiVersion:
            description: The API group and version.
            type: string
          kind:
            description: The kind of object.
            type: string
          metadata:
            type: object
          spec:
            description: Where its Workloads go.
            type: object
            properties:
              clusterQueue:
                description: The ClusterQueue whose quota it uses. It cannot be changed.
                type: string
                maxLength: 253
                pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                x-kubernetes-validations:
                - message: field is immutable
                  rule: self == oldSelf
              stopPolicy:
                description: Hold admits nothing new. HoldAndDrain also evicts what runs.
                type: string
                default: None
                enum:
                - None
                - Hold
                - HoldAndDrain
              fairSharing:
                description: Its standing among the LocalQueues of a ClusterQueue that orders them by usage.
                type: object
                properties:
                  weight:
                    description: Usage is divided by this, so a greater weight gets more. With 0 it comes last.
                    anyOf:
                    - type: integer
                    - type: string
                    default: 1
                    pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                    x-kubernetes-int-or-string: true
          status:
            description: What waits and what is in use.
            type: object
            properties:
              conditions:
                description: Active says whether the queue can admit, and if not, why.
                type: array
                maxItems: 16
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
                items:
                  type: object
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  properties:
                    type:
                      description: What the condition is about.
                      type: string
                      maxLength: 316
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                    status:
                      description: Whether the condition is true.
                      type: string
                      enum:
                      - 'True'
                      - 'False'
                      - Unknown
                    reason:
                      description: Why, in one word, for programs.
                      type: string
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                    message:
                      description: Why, for people.
                      type: string
                      maxLength: 32768
                    lastTransitionTime:
                      description: When the status last changed.
                      type: string
                      format: date-time
                    observedGeneration:
                      description: The metadata.generation that it was worked out from.
                      type: integer
                      format: int64
                      minimum: 0
              pendingWorkloads:
                description: Workloads that wait for quota.
                type: integer
                format: int32
              reservingWorkloads:
                description: Unfinished Workloads that have quota reserved.
                type: integer
                format: int32
              admittedWorkloads:
                description: Unfinished Workloads that have quota reserved and have passed their admission checks.
                type: integer
                format: int32
              flavorsReservation:
                description: The quota that its Workloads have reserved.
                type: array
                maxItems: 64
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
                items:
                  type: object
                  required:
                  - name
                  - resources
                  properties:
                    name:
                      description: The flavor.
                      type: string
                      maxLength: 253
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                    resources:
                      description: What is reserved of each resource.
                      type: array
                      maxItems: 64
                      x-kubernetes-list-map-keys:
                      - name
                      x-kubernetes-list-type: map
                      items:
                        type: object
                        required:
                        - name
                        properties:
                          name:
                            description: The resource.
                            type: string
                          total:
                            description: The amount that is reserved.
                            anyOf:
                            - type: integer
                            - type: string
                            pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                            x-kubernetes-int-or-string: true
              flavorsUsage:
                description: The quota of its admitted Workloads.
                type: array
                maxItems: 64
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
                items:
                  type: object
                  required:
                  - name
                  - resources
                  properties:
                    name:
                      description: The flavor.
                      type: string
                      maxLength: 253
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                    resources:
                      description: What is reserved of each resource.
                      type: array
                      maxItems: 64
                      x-kubernetes-list-map-keys:
                      - name
                      x-kubernetes-list-type: map
                      items:
                        type: object
                        required:
                        - name
                        properties:
                          name:
                            description: The resource.
                            type: string
                          total:
                            description: The amount that is reserved.
                            anyOf:
                            - type: integer
                            - type: string
                            pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                            x-kubernetes-int-or-string: true
              fairSharing:
                description: Its past usage, when admission fair sharing is configured.
                type: object
                required:
                - weightedShare
                properties:
                  weightedShare:
                    description: Unused for a LocalQueue.
                    type: integer
                    format: int64
                  admissionFairSharingStatus:
                    description: The past usage by which LocalQueues take turns.
                    type: object
                    required:
                    - consumedResources
                    - lastUpdate
                    properties:
                      consumedResources:
                        description: A decaying average of what was in use.
                        type: object
                        additionalProperties:
                          anyOf:
                          - type: integer
                          - type: string
                          pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                          x-kubernetes-int-or-string: true
                      lastUpdate:
                        description: When it was last sampled.
                        type: string
                        format: date-time
