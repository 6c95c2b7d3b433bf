# Generated from src/pykueue/api/models by `make generate`. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: provisioningrequestconfigs.kueue.x-k8s.io
  annotations:
    helm.sh/resource-policy: keep
spec:
  group: kueue.x-k8s.io
  names:
    kind: ProvisioningRequestConfig
    listKind: ProvisioningRequestConfigList
    plural: provisioningrequestconfigs
    singular: provisioningrequestconfig
    shortNames:
    - prc
  scope: Cluster
  versions:
  - name: v1beta1
    served: true
    storage: false
    deprecated: true
    deprecationWarning: This version is deprecated. Use v1beta2 instead.
    schema:
      openAPIV3Schema:
        description: Settings for Kueue's ProvisioningRequest check. pykueue stores them and does not act.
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
            description: What to ask of the cluster autoscaler.
            type: object
            required:
            - provisioningClassName
            properties:
              provisioningClassName:
                description: The autoscaler's way of providing nodes.
                type: string
                maxLength: 253
                pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
              parameters:
                description: Settings for that class.
                type: object
                additionalProperties:
                  type: string
                  maxLength: 255
                maxProperties: 100
              managedResources:
                description: Only pod sets that ask for one of these need nodes. Unset, all do.
                type: array
                maxItems: 100
                x-kubernetes-list-type: set
                items:
                  type: string
              retryStrategy:
                description: What follows a failed request.
                type: object
                default:
                  backoffBaseSeconds: 60
                  backoffLimitCount: 3
                  backoffMaxSeconds: 1800
                properties:
                  backoffLimitCount:
                    description: Retries before the Workload is deactivated.
                    type: integer
                    default: 3
                    format: int32
                  backoffBaseSeconds:
                    description: The first delay, doubled each time.
                    type: integer
                    default: 60
                    format: int32
                  backoffMaxSeconds:
                    description: The longest delay.
                    type: integer
                    default: 1800
                    format: int32
              podSetUpdates:
                description: Changes to the pods once the nodes exist.
                type: object
                properties:
                  nodeSelector:
                    description: Labels that send the pods to the new nodes.
                    type: array
                    maxItems: 8
                    items:
                      type: object
                      required:
                      - key
                      - valueFromProvisioningClassDetail
                      properties:
                        key:
                          description: The node label.
                          type: string
                          maxLength: 317
                          minLength: 1
                          pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                        valueFromProvisioningClassDetail:
                          description: The detail of the ProvisioningRequest that has its value.
                          type: string
                          maxLength: 32768
                          minLength: 1
              podSetMergePolicy:
                description: Which pod sets are requested as one.
                type: string
                enum:
                - IdenticalPodTemplates
                - IdenticalWorkloadSchedulingRequirements
  - name: v1beta2
    served: true
    storage: true
    schema:
      openAPIV3Schema:
        description: Settings for Kueue's ProvisioningRequest check. pykueue stores them and does not act.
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
            description: What to ask of the cluster autoscaler.
            type: object
            required:
            - provisioningClassName
            properties:
              provisioningClassName:
                description: The autoscaler's way of providing nodes.
                type: string
                maxLength: 253
                minLength: 1
                pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
              parameters:
                description: Settings for that class.
                type: object
                additionalProperties:
                  type: string
                  maxLength: 255
                maxProperties: 100
              managedResources:
                description: Only pod sets that ask for one of these need nodes. Unset, all do.
                type: array
                maxItems: 100
                x-kubernetes-list-type: set
                items:
                  type: string
              retryStrategy:
                description: What follows a failed request.
                type: object
                default:
                  backoffBaseSeconds: 60
                  backoffLimitCount: 3
                  backoffMaxSeconds: 1800
                properties:
                  backoffLimitCount:
                    description: Retries before the Workload is deactivated.
                    type: integer
                    default: 3
                    format: int32
                  backoffBaseSeconds:
                    description: The first delay, doubled each time.
                    type: integer
                    default: 60
                    format: int32
                  backoffMaxSeconds:
                    description: The longest delay.
                    type: integer
                    default: 1800
                    format: int32
              podSetUpdates:
                description: Changes to the pods once the nodes exist.
                type: object
                properties:
                  nodeSelector:
                    description: Labels that send the pods to the new nodes.
                    type: array
                    maxItems: 8
                    x-kubernetes-list-map-keys:
                    - key
                    x-kubernetes-list-type: map
                    items:
                      type: object
                      required:
                      - key
                      - valueFromProvisioningClassDetail
                      properties:
                        key:
                          description: The node label.
                          type: string
                          maxLength: 317
                          minLength: 1
                          pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                        valueFromProvisioningClassDetail:
                          description: The detail of the ProvisioningRequest that has its value.
                          type: string
                          maxLength: 32768
                          minLength: 1
              podSetMergePolicy:
                description: Which pod sets are requested as one.
                type: string
                enum:
                - IdenticalPodTemplates
                - IdenticalWorkloadSchedulingRequirements
