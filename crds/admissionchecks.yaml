# Generated from src/pykueue/api/models by `make generate`. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: admissionchecks.kueue.x-k8s.io
  annotations:
    helm.sh/resource-policy: keep
spec:
  group: kueue.x-k8s.io
  names:
    kind: AdmissionCheck
    listKind: AdmissionCheckList
    plural: admissionchecks
    singular: admissioncheck
    shortNames:
    - ac
  scope: Cluster
  versions:
  - name: v1beta1
    served: true
    storage: false
    deprecated: true
    deprecationWarning: This version is deprecated. Use v1beta2 instead.
    subresources:
      status: {}
    schema:
      openAPIV3Schema:
        description: A test by another controller, which a Workload with quota must pass before it starts.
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
            description: Who runs the check.
            type: object
            required:
            - controllerName
            properties:
              controllerName:
                description: The controller that answers this check. It cannot be changed.
                type: string
                x-kubernetes-validations:
                - message: field is immutable
                  rule: self == oldSelf
              parameters:
                description: An object with settings for that controller.
                type: object
                required:
                - apiGroup
                - kind
                - name
                properties:
                  apiGroup:
                    description: The object's API group.
                    type: string
                    maxLength: 253
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                  kind:
                    description: The object's kind.
                    type: string
                    maxLength: 63
                    pattern: ^(?i)[a-z]([-a-z0-9]*[a-z0-9])?$
                  name:
                    description: The object's name.
                    type: string
                    maxLength: 63
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
              retryDelayMinutes:
                description: 'It has no effect: a check sets requeueAfterSeconds on the Workload instead.'
                type: integer
                default: 15
                format: int64
          status:
            description: Whether it can be used. A ClusterQueue is inactive while one of its checks is.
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
    schema:
      openAPIV3Schema:
        description: A test by another controller, which a Workload with quota must pass before it starts.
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
            description: Who runs the check.
            type: object
            required:
            - controllerName
            properties:
              controllerName:
                description: The controller that answers this check. It cannot be changed.
                type: string
                maxLength: 253
                minLength: 1
                x-kubernetes-validations:
                - message: field is immutable
                  rule: self == oldSelf
              parameters:
                description: An object with settings for that controller.
                type: object
                required:
                - apiGroup
                - kind
                - name
                properties:
                  apiGroup:
                    description: The object's API group.
                    type: string
                    maxLength: 253
                    minLength: 1
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                  kind:
                    description: The object's kind.
                    type: string
                    maxLength: 63
                    minLength: 1
                    pattern: ^(?i)[a-z]([-a-z0-9]*[a-z0-9])?$
                  name:
                    description: The object's name.
                    type: string
                    maxLength: 63
                    minLength: 1
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
          status:
            description: Whether it can be used. A ClusterQueue is inactive while one of its checks is.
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
