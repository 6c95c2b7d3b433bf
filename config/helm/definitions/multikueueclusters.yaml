# Generated from src/pykueue/api/models by `make generate`. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: multikueueclusters.kueue.x-k8s.io
  annotations:
    helm.sh/resource-policy: keep
spec:
  group: kueue.x-k8s.io
  names:
    kind: MultiKueueCluster
    listKind: MultiKueueClusterList
    plural: multikueueclusters
    singular: multikueuecluster
    shortNames:
    - mkc
  scope: Cluster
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
    - name: Connected
      type: string
      jsonPath: .status.conditions[?(@.type=='Active')].status
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    schema:
      openAPIV3Schema:
        description: A worker cluster of Kueue's MultiKueue. pykueue stores it and does not connect.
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
            description: How to reach it.
            type: object
            required:
            - kubeConfig
            properties:
              kubeConfig:
                description: A kubeconfig for the cluster. Its location is empty when a ClusterProfile is used.
                type: object
                required:
                - location
                - locationType
                properties:
                  location:
                    description: A Secret in the manager's namespace, or a path.
                    type: string
                  locationType:
                    description: Which of the two the location is.
                    type: string
                    default: Secret
                    enum:
                    - Secret
                    - Path
              clusterProfileRef:
                description: A ClusterProfile for the cluster.
                type: object
                required:
                - name
                properties:
                  name:
                    description: The ClusterProfile's name.
                    type: string
                    maxLength: 256
                    minLength: 1
          status:
            description: Whether it is connected.
            type: object
            properties:
              conditions:
                description: Its controller sets Active when it is ready for use.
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
  - name: v1beta2
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Connected
      type: string
      jsonPath: .status.conditions[?(@.type=='Active')].status
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    schema:
      openAPIV3Schema:
        description: A worker cluster of Kueue's MultiKueue. pykueue stores it and does not connect.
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
            description: How to reach it.
            type: object
            required:
            - clusterSource
            properties:
              clusterSource:
                description: Where its address and credentials are.
                type: object
                x-kubernetes-validations:
                - message: exactly one of the fields in [kubeConfig clusterProfileRef] must be set
                  rule: '[has(self.kubeConfig),has(self.clusterProfileRef)].filter(x,x==true).size() == 1'
                properties:
                  kubeConfig:
                    description: A kubeconfig for the cluster.
                    type: object
                    required:
                    - location
                    properties:
                      location:
                        description: A Secret in the manager's namespace, or a path.
                        type: string
                        maxLength: 256
                        minLength: 1
                      locationType:
                        description: Which of the two the location is.
                        type: string
                        default: Secret
                        enum:
                        - Secret
                        - Path
                  clusterProfileRef:
                    description: A ClusterProfile for the cluster.
                    type: object
                    required:
                    - name
                    properties:
                      name:
                        description: The ClusterProfile's name.
                        type: string
                        maxLength: 256
                        minLength: 1
          status:
            description: Whether it is connected.
            type: object
            properties:
              conditions:
                description: Its controller sets Active when it is ready for use.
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
