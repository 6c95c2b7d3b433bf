# Generated from src/pykueue/api/models by `make generate`. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: workloads.kueue.x-k8s.io
  annotations:
    helm.sh/resource-policy: keep
spec:
  group: kueue.x-k8s.io
  names:
    kind: Workload
    listKind: WorkloadList
    plural: workloads
    singular: workload
    shortNames:
    - kwl
    - kueueworkload
    - kueueworkloads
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
    - name: Queue
      type: string
      jsonPath: .spec.queueName
    - name: Reserved in
      type: string
      jsonPath: .status.admission.clusterQueue
    - name: Admitted
      type: string
      jsonPath: .status.conditions[?(@.type=='Admitted')].status
    - name: Finished
      type: string
      jsonPath: .status.conditions[?(@.type=='Finished')].status
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    schema:
      openAPIV3Schema:
        description: Pods that are queued, admitted and stopped as one. The manager makes one for each job.
        type: object
        x-kubernetes-validations:
        - message: podSetAssignments must have the same number of podSets as the spec
          rule: '!has(self.status) || !has(self.status.admission) || size(self.spec.podSets) == size(self.status.admission.podSetAssignments)
            || !(has(self.status) && has(self.status.conditions) && self.status.conditions.exists(c, c.type == ''QuotaReserved''
            && c.status == ''True''))'
        - message: priorityClassSource is immutable while workload quota reserved
          rule: '!has(self.spec.priorityClassSource) || !has(oldSelf.spec.priorityClassSource) || oldSelf.spec.priorityClassSource
            == self.spec.priorityClassSource || !(has(oldSelf.status) && has(oldSelf.status.conditions) && oldSelf.status.conditions.exists(c,
            c.type == ''QuotaReserved'' && c.status == ''True''))'
        - message: priorityClassName is immutable while workload quota reserved and priorityClassSource is not equal to kueue.x-k8s.io/workloadpriorityclass
          rule: '!has(self.spec.priorityClassSource) || !has(oldSelf.spec.priorityClassSource) || !has(self.spec.priorityClassName)
            || !has(oldSelf.spec.priorityClassName) || oldSelf.spec.priorityClassName == self.spec.priorityClassName || !(self.spec.priorityClassSource
            != ''kueue.x-k8s.io/workloadpriorityclass'' && has(oldSelf.status) && has(oldSelf.status.conditions) && oldSelf.status.conditions.exists(c,
            c.type == ''QuotaReserved'' && c.status == ''True''))'
        - message: queueName is immutable while workload quota reserved
          rule: '(has(self.spec.queueName) ? has(oldSelf.spec.queueName) && oldSelf.spec.queueName == self.spec.queueName
            : !has(oldSelf.spec.queueName)) || !(has(oldSelf.status) && has(oldSelf.status.conditions) && oldSelf.status.conditions.exists(c,
            c.type == ''QuotaReserved'' && c.status == ''True'') && has(self.status) && has(self.status.conditions) && self.status.conditions.exists(c,
            c.type == ''QuotaReserved'' && c.status == ''True''))'
        - message: maximumExecutionTimeSeconds is immutable while workload quota reserved
          rule: '(has(oldSelf.spec.maximumExecutionTimeSeconds) ? oldSelf.spec.maximumExecutionTimeSeconds : 0) == (has(self.spec.maximumExecutionTimeSeconds)
            ? self.spec.maximumExecutionTimeSeconds : 0) || !(has(oldSelf.status) && has(oldSelf.status.conditions) && oldSelf.status.conditions.exists(c,
            c.type == ''Admitted'' && c.status == ''True'') && has(self.status) && has(self.status.conditions) && self.status.conditions.exists(c,
            c.type == ''Admitted'' && c.status == ''True''))'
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
            description: What it needs.
            type: object
            required:
            - podSets
            x-kubernetes-validations:
            - message: priority should not be nil when priorityClassName is set
              rule: 'has(self.priorityClassName) ? has(self.priority) : true'
            properties:
              podSets:
                description: Groups of like pods, all admitted together. Fixed while quota is reserved.
                type: array
                maxItems: 18
                minItems: 1
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
                items:
                  type: object
                  required:
                  - count
                  - template
                  x-kubernetes-validations:
                  - message: minCount should be positive and less or equal to count
                    rule: 'has(self.minCount) ? self.minCount <= self.count : true'
                  properties:
                    name:
                      description: Unique in the Workload.
                      type: string
                      default: main
                      maxLength: 63
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                    count:
                      description: How many pods.
                      type: integer
                      default: 1
                      format: int32
                      minimum: 0
                    minCount:
                      description: The fewest pods that it can start with. Only one pod set may have this.
                      type: integer
                      format: int32
                      minimum: 1
                    template:
                      description: 'A PodTemplateSpec: see `kubectl explain podtemplate.template`. The webhook checks it.'
                      type: object
                      x-kubernetes-map-type: atomic
                      x-kubernetes-preserve-unknown-fields: true
                    topologyRequest:
                      description: How close together the pods must be.
                      type: object
                      properties:
                        required:
                          description: All pods go in one domain of this level, or they wait.
                          type: string
                        preferred:
                          description: All pods go in one domain of this level if they can, else in as few as possible.
                          type: string
                        unconstrained:
                          description: The pods go wherever there is room.
                          type: boolean
                        podIndexLabel:
                          description: The pod label that gives a pod's rank.
                          type: string
                        subGroupIndexLabel:
                          description: The pod label that gives the index of a pod's subgroup.
                          type: string
                        subGroupCount:
                          description: The number of subgroups.
                          type: integer
                          format: int32
                        podSetGroupName:
                          description: Pod sets with the same name here get one flavor and one domain.
                          type: string
                        podSetSliceRequiredTopology:
                          description: The level whose domains each slice must fit in.
                          type: string
                        podSetSliceSize:
                          description: Pods in a slice.
                          type: integer
                          format: int32
              queueName:
                description: The LocalQueue to wait in. Fixed while quota is reserved.
                type: string
                maxLength: 253
                pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
              active:
                description: False stops the Workload and keeps it out of the queue. The manager never sets it back.
                type: boolean
                default: true
              priority:
                description: Higher goes first, and may preempt lower.
                type: integer
                format: int32
              priorityClassName:
                description: The class that the priority came from.
                type: string
                maxLength: 253
                pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
              priorityClassSource:
                description: The kind of that class.
                type: string
                default: ''
                enum:
                - kueue.x-k8s.io/workloadpriorityclass
                - scheduling.k8s.io/priorityclass
                - ''
              maximumExecutionTimeSeconds:
                description: It is deactivated after being admitted for this long, over all its runs.
                type: integer
                format: int32
                minimum: 1
          status:
            description: What it was given, or why it waits.
            type: object
            x-kubernetes-validations:
            - message: clusterName is immutable once set
              rule: '!has(oldSelf.clusterName) || !has(self.clusterName) || oldSelf.clusterName == self.clusterName'
            - message: clusterName and nominatedClusterNames are mutually exclusive
              rule: '!has(self.clusterName) || (!has(self.nominatedClusterNames) || (has(self.nominatedClusterNames) && size(self.nominatedClusterNames)
                == 0))'
            properties:
              conditions:
                description: QuotaReserved (its message says why it waits), Admitted, PodsReady, Evicted, Finished...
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
              admission:
                description: Set while it has quota reserved. Only the placement of its pods can change.
                type: object
                required:
                - clusterQueue
                - podSetAssignments
                properties:
                  clusterQueue:
                    description: The ClusterQueue in which it has quota reserved.
                    type: string
                    maxLength: 253
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                  podSetAssignments:
                    description: What each pod set got.
                    type: array
                    maxItems: 18
                    x-kubernetes-list-map-keys:
                    - name
                    x-kubernetes-list-type: map
                    items:
                      type: object
                      required:
                      - name
                      properties:
                        name:
                          description: The pod set.
                          type: string
                          default: main
                          maxLength: 63
                          pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                        count:
                          description: The pods that were admitted, which can be fewer than were asked for.
                          type: integer
                          format: int32
                          minimum: 0
                        flavors:
                          description: The flavor of each resource.
                          type: object
                          additionalProperties:
                            type: string
                            maxLength: 253
                            pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                        resourceUsage:
                          description: The quota that was charged for all of these pods.
                          type: object
                          additionalProperties:
                            anyOf:
                            - type: integer
                            - type: string
                            pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                            x-kubernetes-int-or-string: true
                        topologyAssignment:
                          description: Where the pods go.
                          type: object
                          required:
                          - domains
                          - levels
                          properties:
                            levels:
                              description: The node labels that identify a domain. The hostname alone, if the Topology has
                                it.
                              type: array
                              maxItems: 16
                              minItems: 1
                              x-kubernetes-list-type: atomic
                              items:
                                type: string
                            domains:
                              description: The domains that get pods.
                              type: array
                              items:
                                type: object
                                required:
                                - count
                                - values
                                properties:
                                  values:
                                    description: Its label value at each level.
                                    type: array
                                    maxItems: 16
                                    minItems: 1
                                    x-kubernetes-list-type: atomic
                                    items:
                                      type: string
                                  count:
                                    description: The pods in it.
                                    type: integer
                                    format: int32
                                    minimum: 1
                        delayedTopologyRequest:
                          description: Pending while placing the pods has to wait for the admission checks.
                          type: string
              admissionChecks:
                description: The answer of each check that applies.
                type: array
                maxItems: 8
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
                items:
                  type: object
                  required:
                  - lastTransitionTime
                  - message
                  - name
                  - state
                  properties:
                    name:
                      description: The AdmissionCheck.
                      type: string
                      maxLength: 316
                    state:
                      description: Retry gives the quota back and queues again. Rejected deactivates the Workload.
                      type: string
                      enum:
                      - Pending
                      - Ready
                      - Retry
                      - Rejected
                    message:
                      description: Why, for people.
                      type: string
                      maxLength: 32768
                    lastTransitionTime:
                      description: When the state last changed.
                      type: string
                      format: date-time
                    requeueAfterSeconds:
                      description: With Retry, how long to wait from lastTransitionTime.
                      type: integer
                      format: int32
                      minimum: 0
                    retryCount:
                      description: How often it has asked for a retry.
                      type: integer
                      format: int32
                      minimum: 0
                    podSetUpdates:
                      description: Changes to make to the pods when they start. Fixed while the state is Ready.
                      type: array
                      maxItems: 18
                      x-kubernetes-list-type: atomic
                      items:
                        type: object
                        required:
                        - name
                        properties:
                          name:
                            description: The pod set.
                            type: string
                            maxLength: 63
                            pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                          labels:
                            description: Labels to add.
                            type: object
                            additionalProperties:
                              type: string
                          annotations:
                            description: Annotations to add.
                            type: object
                            additionalProperties:
                              type: string
                          nodeSelector:
                            description: Node labels to require.
                            type: object
                            additionalProperties:
                              type: string
                          tolerations:
                            description: Tolerations to add.
                            type: array
                            maxItems: 8
                            x-kubernetes-validations:
                            - message: operator must be Exists when 'key' is empty, which means 'match all values and all
                                keys'
                              rule: 'self.all(x, !has(x.key) ? x.operator == ''Exists'' : true)'
                            - message: effect must be 'NoExecute' when 'tolerationSeconds' is set
                              rule: 'self.all(x, has(x.tolerationSeconds) ? x.effect == ''NoExecute'' : true)'
                            - message: 'supported toleration values: ''Equal''(default), ''Exists'''
                              rule: self.all(x, !has(x.operator) || x.operator in ['Equal', 'Exists'])
                            - message: a value must be empty when 'operator' is 'Exists'
                              rule: 'self.all(x, has(x.operator) && x.operator == ''Exists'' ? !has(x.value) : true)'
                            - message: 'supported taint effect values: ''NoSchedule'', ''PreferNoSchedule'', ''NoExecute'''
                              rule: self.all(x, !has(x.effect) || x.effect in ['NoSchedule', 'PreferNoSchedule', 'NoExecute'])
                            items:
                              type: object
                              properties:
                                key:
                                  description: The key of the taints to tolerate. Leave it out, with Exists, for all.
                                  type: string
                                operator:
                                  description: Equal (the default) compares the value, and Exists accepts any.
                                  type: string
                                value:
                                  description: The value to tolerate.
                                  type: string
                                effect:
                                  description: The effect to tolerate. Leave it out for all.
                                  type: string
                                tolerationSeconds:
                                  description: How long a pod stays on a node that gets such a NoExecute taint.
                                  type: integer
                                  format: int64
              reclaimablePods:
                description: Pods that are done, whose quota is free. Counts cannot fall while quota is reserved.
                type: array
                maxItems: 18
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
                items:
                  type: object
                  required:
                  - count
                  - name
                  properties:
                    name:
                      description: The pod set.
                      type: string
                      maxLength: 63
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                    count:
                      description: How many of its pods need no more quota.
                      type: integer
                      format: int32
                      minimum: 0
              requeueState:
                description: The delay after an eviction.
                type: object
                properties:
                  count:
                    description: How often it has been queued again after a delay.
                    type: integer
                    format: int32
                    minimum: 0
                  requeueAt:
                    description: When the present delay ends.
                    type: string
                    format: date-time
              resourceRequests:
                description: What a waiting Workload needs, after defaults and transformations.
                type: array
                maxItems: 18
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
                items:
                  type: object
                  required:
                  - name
                  properties:
                    name:
                      description: The pod set.
                      type: string
                      maxLength: 63
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                    resources:
                      description: The quota that all of its pods need.
                      type: object
                      additionalProperties:
                        anyOf:
                        - type: integer
                        - type: string
                        pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                        x-kubernetes-int-or-string: true
              accumulatedPastExexcutionTimeSeconds:
                description: The time for which it was admitted before its last eviction.
                type: integer
                format: int32
              schedulingStats:
                description: Counts over its whole life.
                type: object
                properties:
                  evictions:
                    description: Evictions so far, by cause.
                    type: array
                    x-kubernetes-list-map-keys:
                    - reason
                    - underlyingCause
                    x-kubernetes-list-type: map
                    items:
                      type: object
                      required:
                      - count
                      - reason
                      - underlyingCause
                      properties:
                        reason:
                          description: The reason of the Evicted condition.
                          type: string
                          maxLength: 316
                        underlyingCause:
                          description: A finer cause, or empty.
                          type: string
                          maxLength: 316
                        count:
                          description: How often it happened.
                          type: integer
                          format: int32
                          minimum: 0
              unhealthyNodes:
                description: Assigned nodes that have failed and are to be replaced.
                type: array
                items:
                  type: object
                  required:
                  - name
                  properties:
                    name:
                      description: The node.
                      type: string
              clusterName:
                description: 'Kept for Kueue''s MultiKueue: the cluster that runs it.'
                type: string
              nominatedClusterNames:
                description: 'Kept for Kueue''s MultiKueue: the clusters that are asked to run it.'
                type: array
                maxItems: 20
                x-kubernetes-list-type: atomic
                items:
                  type: string
  - name: v1beta2
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Queue
      type: string
      jsonPath: .spec.queueName
    - name: Reserved in
      type: string
      jsonPath: .status.admission.clusterQueue
    - name: Admitted
      type: string
      jsonPath: .status.conditions[?(@.type=='Admitted')].status
    - name: Finished
      type: string
      jsonPath: .status.conditions[?(@.type=='Finished')].status
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    selectableFields:
    - jsonPath: .status.admission.clusterQueue
    schema:
      openAPIV3Schema:
        description: Pods that are queued, admitted and stopped as one. The manager makes one for each job.
        type: object
        x-kubernetes-validations:
        - message: podSetAssignments must have the same number of podSets as the spec
          rule: '!has(self.status) || !has(self.status.admission) || size(self.spec.podSets) == size(self.status.admission.podSetAssignments)
            || !(has(self.status) && has(self.status.conditions) && self.status.conditions.exists(c, c.type == ''QuotaReserved''
            && c.status == ''True''))'
        - message: priorityClassRef is immutable while workload quota reserved
          rule: has(self.spec.priorityClassRef) == has(oldSelf.spec.priorityClassRef) || !(has(oldSelf.status) && has(oldSelf.status.conditions)
            && oldSelf.status.conditions.exists(c, c.type == 'QuotaReserved' && c.status == 'True'))
        - message: priorityClassRef.group is immutable while workload quota reserved
          rule: '!has(self.spec.priorityClassRef) || !has(oldSelf.spec.priorityClassRef) || oldSelf.spec.priorityClassRef.group
            == self.spec.priorityClassRef.group || !(has(oldSelf.status) && has(oldSelf.status.conditions) && oldSelf.status.conditions.exists(c,
            c.type == ''QuotaReserved'' && c.status == ''True''))'
        - message: priorityClassRef.kind is immutable while workload quota reserved
          rule: '!has(self.spec.priorityClassRef) || !has(oldSelf.spec.priorityClassRef) || oldSelf.spec.priorityClassRef.kind
            == self.spec.priorityClassRef.kind || !(has(oldSelf.status) && has(oldSelf.status.conditions) && oldSelf.status.conditions.exists(c,
            c.type == ''QuotaReserved'' && c.status == ''True''))'
        - message: priorityClassRef.name is immutable for scheduling.k8s.io/priorityclass while workload quota reserved
          rule: '!has(self.spec.priorityClassRef) || !has(oldSelf.spec.priorityClassRef) || oldSelf.spec.priorityClassRef.name
            == self.spec.priorityClassRef.name || !(self.spec.priorityClassRef.group == ''scheduling.k8s.io'' && self.spec.priorityClassRef.kind
            == ''PriorityClass'' && has(oldSelf.status) && has(oldSelf.status.conditions) && oldSelf.status.conditions.exists(c,
            c.type == ''QuotaReserved'' && c.status == ''True''))'
        - message: queueName is immutable while workload quota reserved
          rule: '(has(self.spec.queueName) ? has(oldSelf.spec.queueName) && oldSelf.spec.queueName == self.spec.queueName
            : !has(oldSelf.spec.queueName)) || !(has(oldSelf.status) && has(oldSelf.status.conditions) && oldSelf.status.conditions.exists(c,
            c.type == ''QuotaReserved'' && c.status == ''True'') && has(self.status) && has(self.status.conditions) && self.status.conditions.exists(c,
            c.type == ''QuotaReserved'' && c.status == ''True''))'
        - message: maximumExecutionTimeSeconds is immutable while workload quota reserved
          rule: '(has(oldSelf.spec.maximumExecutionTimeSeconds) ? oldSelf.spec.maximumExecutionTimeSeconds : 0) == (has(self.spec.maximumExecutionTimeSeconds)
            ? self.spec.maximumExecutionTimeSeconds : 0) || !(has(oldSelf.status) && has(oldSelf.status.conditions) && oldSelf.status.conditions.exists(c,
            c.type == ''Admitted'' && c.status == ''True'') && has(self.status) && has(self.status.conditions) && self.status.conditions.exists(c,
            c.type == ''Admitted'' && c.status == ''True''))'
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
            description: What it needs.
            type: object
            x-kubernetes-validations:
            - message: priority should not be nil when priorityClassRef is set
              rule: '!has(self.priorityClassRef) || has(self.priority)'
            properties:
              podSets:
                description: Groups of like pods, all admitted together. Fixed while quota is reserved.
                type: array
                maxItems: 18
                minItems: 1
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
                items:
                  type: object
                  required:
                  - template
                  x-kubernetes-validations:
                  - message: minCount should be positive and less or equal to count
                    rule: 'has(self.minCount) ? self.minCount <= self.count : true'
                  properties:
                    name:
                      description: Unique in the Workload.
                      type: string
                      default: main
                      maxLength: 63
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                    count:
                      description: How many pods.
                      type: integer
                      default: 1
                      format: int32
                      minimum: 0
                    minCount:
                      description: The fewest pods that it can start with. Only one pod set may have this.
                      type: integer
                      format: int32
                      minimum: 1
                    template:
                      description: 'A PodTemplateSpec: see `kubectl explain podtemplate.template`. The webhook checks it.'
                      type: object
                      x-kubernetes-map-type: atomic
                      x-kubernetes-preserve-unknown-fields: true
                    topologyRequest:
                      description: How close together the pods must be.
                      type: object
                      properties:
                        required:
                          description: All pods go in one domain of this level, or they wait.
                          type: string
                          maxLength: 63
                        preferred:
                          description: All pods go in one domain of this level if they can, else in as few as possible.
                          type: string
                          maxLength: 63
                        unconstrained:
                          description: The pods go wherever there is room.
                          type: boolean
                        podIndexLabel:
                          description: The pod label that gives a pod's rank.
                          type: string
                          maxLength: 317
                        subGroupIndexLabel:
                          description: The pod label that gives the index of a pod's subgroup.
                          type: string
                          maxLength: 317
                        subGroupCount:
                          description: The number of subgroups.
                          type: integer
                          format: int32
                        podSetGroupName:
                          description: Pod sets with the same name here get one flavor and one domain.
                          type: string
                          maxLength: 256
                        podSetSliceRequiredTopology:
                          description: The level whose domains each slice must fit in.
                          type: string
                          maxLength: 63
                        podSetSliceSize:
                          description: Pods in a slice.
                          type: integer
                          format: int32
                        podsetSliceRequiredTopologyConstraints:
                          description: Slices within slices, from the widest level down.
                          type: array
                          maxItems: 3
                          x-kubernetes-list-type: atomic
                          items:
                            type: object
                            required:
                            - size
                            - topology
                            properties:
                              topology:
                                description: The level whose domains each slice must fit in.
                                type: string
                                maxLength: 63
                                minLength: 1
                              size:
                                description: Pods in a slice.
                                type: integer
                                format: int32
                                minimum: 1
              queueName:
                description: The LocalQueue to wait in. Fixed while quota is reserved.
                type: string
                maxLength: 253
                pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
              active:
                description: False stops the Workload and keeps it out of the queue. The manager never sets it back.
                type: boolean
                default: true
              priority:
                description: Higher goes first, and may preempt lower.
                type: integer
                format: int32
              priorityClassRef:
                description: The class that the priority came from.
                type: object
                required:
                - group
                - kind
                - name
                x-kubernetes-validations:
                - message: only the PriorityClass kind is allowed for the scheduling.k8s.io group
                  rule: '(self.group == ''scheduling.k8s.io'') ? self.kind == ''PriorityClass'' : true'
                - message: only the WorkloadPriorityClass kind is allowed for the kueue.x-k8s.io group
                  rule: '(self.group == ''kueue.x-k8s.io'') ? self.kind == ''WorkloadPriorityClass'' : true'
                properties:
                  group:
                    description: The API group of the class.
                    type: string
                    enum:
                    - kueue.x-k8s.io
                    - scheduling.k8s.io
                  kind:
                    description: The kind of the class.
                    type: string
                    enum:
                    - WorkloadPriorityClass
                    - PriorityClass
                  name:
                    description: The name of the class.
                    type: string
                    maxLength: 253
                    minLength: 1
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
              maximumExecutionTimeSeconds:
                description: It is deactivated after being admitted for this long, over all its runs.
                type: integer
                format: int32
                minimum: 1
              preemptionGates:
                description: Kept for Kueue's MultiKueue. They have no effect.
                type: array
                maxItems: 8
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
                items:
                  type: object
                  required:
                  - name
                  properties:
                    name:
                      description: The gate's name.
                      type: string
                      maxLength: 63
                      minLength: 1
          status:
            description: What it was given, or why it waits.
            type: object
            x-kubernetes-validations:
            - message: clusterName is immutable once set
              rule: '!has(oldSelf.clusterName) || !has(self.clusterName) || oldSelf.clusterName == self.clusterName'
            - message: clusterName and nominatedClusterNames are mutually exclusive
              rule: '!has(self.clusterName) || (!has(self.nominatedClusterNames) || (has(self.nominatedClusterNames) && size(self.nominatedClusterNames)
                == 0))'
            properties:
              conditions:
                description: QuotaReserved (its message says why it waits), Admitted, PodsReady, Evicted, Finished...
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
              admission:
                description: Set while it has quota reserved. Only the placement of its pods can change.
                type: object
                properties:
                  clusterQueue:
                    description: The ClusterQueue in which it has quota reserved.
                    type: string
                    maxLength: 253
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                  podSetAssignments:
                    description: What each pod set got.
                    type: array
                    maxItems: 18
                    x-kubernetes-list-map-keys:
                    - name
                    x-kubernetes-list-type: map
                    items:
                      type: object
                      properties:
                        name:
                          description: The pod set.
                          type: string
                          default: main
                          maxLength: 63
                          pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                        count:
                          description: The pods that were admitted, which can be fewer than were asked for.
                          type: integer
                          format: int32
                          minimum: 0
                        flavors:
                          description: The flavor of each resource.
                          type: object
                          additionalProperties:
                            type: string
                            maxLength: 253
                            pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                        resourceUsage:
                          description: The quota that was charged for all of these pods.
                          type: object
                          additionalProperties:
                            anyOf:
                            - type: integer
                            - type: string
                            pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                            x-kubernetes-int-or-string: true
                        topologyAssignment:
                          description: Where the pods go.
                          type: object
                          required:
                          - levels
                          - slices
                          x-kubernetes-validations:
                          - message: valuesPerLevel must have the same length as the number of levels in this TopologyAssignment
                            rule: self.slices.all(x, size(x.valuesPerLevel) == size(self.levels))
                          properties:
                            levels:
                              description: The node labels that identify a domain. The hostname alone, if the Topology has
                                it.
                              type: array
                              maxItems: 16
                              minItems: 1
                              x-kubernetes-list-type: atomic
                              items:
                                type: string
                                maxLength: 317
                            slices:
                              description: The domains, in runs that are written compactly.
                              type: array
                              maxItems: 1000
                              x-kubernetes-list-type: atomic
                              items:
                                type: object
                                required:
                                - domainCount
                                - podCounts
                                - valuesPerLevel
                                x-kubernetes-validations:
                                - message: podCounts.individual must have length equal to domainCount
                                  rule: '!has(self.podCounts.individual) || size(self.podCounts.individual) == self.domainCount'
                                - message: valuesPerLevel.individual, if set, must have roots of length equal to domainCount
                                    of this TopologyAssignmentSlice
                                  rule: self.valuesPerLevel.all(x, !has(x.individual) || size(x.individual.roots) == self.domainCount)
                                properties:
                                  domainCount:
                                    description: How many domains the slice describes.
                                    type: integer
                                    format: int32
                                    minimum: 1
                                  valuesPerLevel:
                                    description: Their label values, with an entry for each level.
                                    type: array
                                    maxItems: 16
                                    minItems: 1
                                    x-kubernetes-list-type: atomic
                                    items:
                                      type: object
                                      x-kubernetes-validations:
                                      - message: exactly one of the fields in [universal individual] must be set
                                        rule: has(self.universal) != has(self.individual)
                                      properties:
                                        universal:
                                          description: The label value of every domain in the slice.
                                          type: string
                                          maxLength: 63
                                        individual:
                                          description: A label value for each domain.
                                          type: object
                                          required:
                                          - roots
                                          properties:
                                            prefix:
                                              description: Text before each root.
                                              type: string
                                              maxLength: 63
                                            roots:
                                              description: The part that differs, for each domain.
                                              type: array
                                              maxItems: 100000
                                              minItems: 1
                                              x-kubernetes-list-type: atomic
                                              items:
                                                type: string
                                                maxLength: 63
                                            suffix:
                                              description: Text after each root.
                                              type: string
                                              maxLength: 63
                                  podCounts:
                                    description: The pods in them.
                                    type: object
                                    x-kubernetes-validations:
                                    - message: exactly one of the fields in [universal individual] must be set
                                      rule: '[has(self.universal),has(self.individual)].filter(x,x==true).size() == 1'
                                    properties:
                                      universal:
                                        description: The number in every domain.
                                        type: integer
                                        format: int32
                                        minimum: 1
                                      individual:
                                        description: A number for each domain.
                                        type: array
                                        maxItems: 100000
                                        minItems: 1
                                        x-kubernetes-list-type: atomic
                                        items:
                                          type: integer
                                          format: int32
                                          minimum: 1
                        delayedTopologyRequest:
                          description: Pending while placing the pods has to wait for the admission checks.
                          type: string
                          enum:
                          - Pending
                          - Ready
                          maxLength: 7
              admissionChecks:
                description: The answer of each check that applies.
                type: array
                maxItems: 8
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
                items:
                  type: object
                  required:
                  - lastTransitionTime
                  - message
                  - name
                  - state
                  properties:
                    name:
                      description: The AdmissionCheck.
                      type: string
                      maxLength: 316
                      minLength: 1
                    state:
                      description: Retry gives the quota back and queues again. Rejected deactivates the Workload.
                      type: string
                      enum:
                      - Pending
                      - Ready
                      - Retry
                      - Rejected
                    message:
                      description: Why, for people.
                      type: string
                      maxLength: 32768
                    lastTransitionTime:
                      description: When the state last changed.
                      type: string
                      format: date-time
                    requeueAfterSeconds:
                      description: With Retry, how long to wait from lastTransitionTime.
                      type: integer
                      format: int32
                      minimum: 0
                    retryCount:
                      description: How often it has asked for a retry.
                      type: integer
                      format: int32
                      minimum: 0
                    podSetUpdates:
                      description: Changes to make to the pods when they start. Fixed while the state is Ready.
                      type: array
                      maxItems: 18
                      x-kubernetes-list-type: atomic
                      items:
                        type: object
                        required:
                        - name
                        properties:
                          name:
                            description: The pod set.
                            type: string
                            maxLength: 63
                            pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                          labels:
                            description: Labels to add.
                            type: object
                            additionalProperties:
                              type: string
                          annotations:
                            description: Annotations to add.
                            type: object
                            additionalProperties:
                              type: string
                          nodeSelector:
                            description: Node labels to require.
                            type: object
                            additionalProperties:
                              type: string
                          tolerations:
                            description: Tolerations to add.
                            type: array
                            maxItems: 8
                            x-kubernetes-list-type: atomic
                            x-kubernetes-validations:
                            - message: operator must be Exists when 'key' is empty, which means 'match all values and all
                                keys'
                              rule: 'self.all(x, !has(x.key) ? x.operator == ''Exists'' : true)'
                            - message: effect must be 'NoExecute' when 'tolerationSeconds' is set
                              rule: 'self.all(x, has(x.tolerationSeconds) ? x.effect == ''NoExecute'' : true)'
                            - message: 'supported toleration values: ''Equal''(default), ''Exists'''
                              rule: self.all(x, !has(x.operator) || x.operator in ['Equal', 'Exists'])
                            - message: a value must be empty when 'operator' is 'Exists'
                              rule: 'self.all(x, has(x.operator) && x.operator == ''Exists'' ? !has(x.value) : true)'
                            - message: 'supported taint effect values: ''NoSchedule'', ''PreferNoSchedule'', ''NoExecute'''
                              rule: self.all(x, !has(x.effect) || x.effect in ['NoSchedule', 'PreferNoSchedule', 'NoExecute'])
                            items:
                              type: object
                              properties:
                                key:
                                  description: The key of the taints to tolerate. Leave it out, with Exists, for all.
                                  type: string
                                operator:
                                  description: Equal (the default) compares the value, and Exists accepts any.
                                  type: string
                                value:
                                  description: The value to tolerate.
                                  type: string
                                effect:
                                  description: The effect to tolerate. Leave it out for all.
                                  type: string
                                tolerationSeconds:
                                  description: How long a pod stays on a node that gets such a NoExecute taint.
                                  type: integer
                                  format: int64
              reclaimablePods:
                description: Pods that are done, whose quota is free. Counts cannot fall while quota is reserved.
                type: array
                maxItems: 18
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
                items:
                  type: object
                  required:
                  - count
                  - name
                  properties:
                    name:
                      description: The pod set.
                      type: string
                      maxLength: 63
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                    count:
                      description: How many of its pods need no more quota.
                      type: integer
                      format: int32
                      minimum: 0
              requeueState:
                description: The delay after an eviction.
                type: object
                properties:
                  count:
                    description: How often it has been queued again after a delay.
                    type: integer
                    format: int32
                    minimum: 0
                  requeueAt:
                    description: When the present delay ends.
                    type: string
                    format: date-time
              resourceRequests:
                description: What a waiting Workload needs, after defaults and transformations.
                type: array
                maxItems: 18
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
                items:
                  type: object
                  required:
                  - name
                  properties:
                    name:
                      description: The pod set.
                      type: string
                      maxLength: 63
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                    resources:
                      description: The quota that all of its pods need.
                      type: object
                      additionalProperties:
                        anyOf:
                        - type: integer
                        - type: string
                        pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                        x-kubernetes-int-or-string: true
              accumulatedPastExecutionTimeSeconds:
                description: The time for which it was admitted before its last eviction.
                type: integer
                format: int32
              schedulingStats:
                description: Counts over its whole life.
                type: object
                properties:
                  evictions:
                    description: Evictions so far, by cause.
                    type: array
                    maxItems: 256
                    x-kubernetes-list-map-keys:
                    - reason
                    - underlyingCause
                    x-kubernetes-list-type: map
                    items:
                      type: object
                      required:
                      - count
                      - reason
                      - underlyingCause
                      properties:
                        reason:
                          description: The reason of the Evicted condition.
                          type: string
                          maxLength: 316
                        underlyingCause:
                          description: A finer cause, or empty.
                          type: string
                          maxLength: 316
                        count:
                          description: How often it happened.
                          type: integer
                          format: int32
                          minimum: 0
              unhealthyNodes:
                description: Assigned nodes that have failed and are to be replaced.
                type: array
                maxItems: 8
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
                items:
                  type: object
                  required:
                  - name
                  properties:
                    name:
                      description: The node.
                      type: string
                      maxLength: 63
              clusterName:
                description: 'Kept for Kueue''s MultiKueue: the cluster that runs it.'
                type: string
                maxLength: 256
              nominatedClusterNames:
                description: 'Kept for Kueue''s MultiKueue: the clusters that are asked to run it.'
                type: array
                maxItems: 20
                x-kubernetes-list-type: atomic
                items:
                  type: string
                  maxLength: 256
              preemptionGates:
                description: 'Kept for Kueue''s MultiKueue: the position of each gate.'
                type: array
                maxItems: 8
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
                items:
                  type: object
                  required:
                  - lastTransitionTime
                  - name
                  - position
                  properties:
                    name:
                      description: The gate's name.
                      type: string
                      maxLength: 63
                      minLength: 1
                    position:
                      description: Whether it is open.
                      type: string
                      enum:
                      - Closed
                      - Open
                    lastTransitionTime:
                      description: When the position last changed.
                      type: string
                      format: date-time
