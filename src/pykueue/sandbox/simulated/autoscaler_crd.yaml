# The cluster autoscaler's kind, with the limits that its own CRD sets. The columns are ours.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: provisioningrequests.autoscaling.x-k8s.io
spec:
  group: autoscaling.x-k8s.io
  scope: Namespaced
  names: {kind: ProvisioningRequest, plural: provisioningrequests, shortNames: [provreq, provreqs]}
  versions:
  - name: v1
    served: true
    storage: true
    additionalPrinterColumns:
    - {name: State, type: string, jsonPath: ".status.conditions[-1:].reason"}
    - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
    subresources:
      status: {}
    schema:
      openAPIV3Schema:
        description: A request for nodes, answered by the sandbox's simulated autoscaler.
        type: object
        required: [spec]
        properties:
          spec:
            type: object
            required: [podSets, provisioningClassName]
            x-kubernetes-validations:
            - {rule: self == oldSelf, message: cannot be changed. Delete the request and make another}
            properties:
              provisioningClassName: &name
                type: string
                maxLength: 253
                pattern: '^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$'
              parameters:
                type: object
                maxProperties: 100
                additionalProperties: {type: string, maxLength: 255}
              podSets:
                type: array
                minItems: 1
                maxItems: 32
                items:
                  type: object
                  required: [count, podTemplateRef]
                  properties:
                    count: {type: integer, format: int32, minimum: 1}
                    podTemplateRef:
                      type: object
                      required: [name]
                      properties:
                        name: *name
          status:
            type: object
            properties:
              provisioningClassDetails:
                type: object
                maxProperties: 64
                additionalProperties: {type: string, maxLength: 32768}
              conditions:
                type: array
                x-kubernetes-list-type: map
                x-kubernetes-list-map-keys: [type]
                items:
                  type: object
                  required: [type, status, reason, message, lastTransitionTime]
                  properties:
                    type: {type: string, maxLength: 316}
                    status: {type: string, enum: ["True", "False", Unknown]}
                    reason: {type: string, minLength: 1, maxLength: 1024}
                    message: {type: string, maxLength: 32768}
                    lastTransitionTime: {type: string, format: date-time}
                    observedGeneration: {type: integer, format: int64, minimum: 0}
