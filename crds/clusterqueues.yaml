# Generated from src/pykueue/api/models by `make generate`. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: clusterqueues.kueue.x-k8s.io
  annotations:
    helm.sh/resource-policy: keep
spec:
  group: kueue.x-k8s.io
  names:
    kind: ClusterQueue
    listKind: ClusterQueueList
    plural: clusterqueues
    singular: clusterqueue
    shortNames:
    - cq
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
    - name: Cohort
      type: string
      jsonPath: .spec.cohort
    - name: Strategy
      type: string
      jsonPath: .spec.queueingStrategy
      priority: 1
    - name: Pending Workloads
      type: integer
      jsonPath: .status.pendingWorkloads
    - name: Admitted Workloads
      type: integer
      jsonPath: .status.admittedWorkloads
      priority: 1
    schema:
      openAPIV3Schema:
        description: A pool of quota, with the rules by which Workloads get it.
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
            description: The quota and the rules.
            type: object
            x-kubernetes-validations:
            - message: borrowingLimit must be nil when cohort is empty
              rule: '!has(self.cohort) && has(self.resourceGroups) ? self.resourceGroups.all(rg, rg.flavors.all(f, f.resources.all(r,
                !has(r.borrowingLimit)))) : true'
            properties:
              resourceGroups:
                description: The quota. A resource or a flavor may be in one group only.
                type: array
                maxItems: 16
                x-kubernetes-list-type: atomic
                items:
                  type: object
                  required:
                  - coveredResources
                  - flavors
                  x-kubernetes-validations:
                  - message: flavors must have the same number of resources as the coveredResources
                    rule: self.flavors.all(x, size(x.resources) == size(self.coveredResources))
                  properties:
                    coveredResources:
                      description: Resources that a pod set gets from one flavor together.
                      type: array
                      maxItems: 64
                      minItems: 1
                      items:
                        type: string
                    flavors:
                      description: The flavors to try, in order.
                      type: array
                      maxItems: 64
                      minItems: 1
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
                            description: A ResourceFlavor. A ClusterQueue is inactive while one of its flavors is missing.
                            type: string
                            maxLength: 253
                            pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                          resources:
                            description: A quota for each covered resource, in the same order.
                            type: array
                            maxItems: 64
                            minItems: 1
                            x-kubernetes-list-map-keys:
                            - name
                            x-kubernetes-list-type: map
                            items:
                              type: object
                              required:
                              - name
                              - nominalQuota
                              properties:
                                name:
                                  description: The resource, such as cpu or nvidia.com/gpu.
                                  type: string
                                nominalQuota:
                                  description: The amount that is owned here.
                                  anyOf:
                                  - type: integer
                                  - type: string
                                  pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                                  x-kubernetes-int-or-string: true
                                borrowingLimit:
                                  description: The most that may be used beyond the nominal quota. Needs a cohort above; unset,
                                    no limit.
                                  anyOf:
                                  - type: integer
                                  - type: string
                                  pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                                  x-kubernetes-int-or-string: true
                                lendingLimit:
                                  description: The most unused quota that others may borrow. Needs a cohort above; unset,
                                    all of it.
                                  anyOf:
                                  - type: integer
                                  - type: string
                                  pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                                  x-kubernetes-int-or-string: true
              cohort:
                description: The cohort in which it lends and borrows. No Cohort object is needed.
                type: string
                maxLength: 253
                pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
              queueingStrategy:
                description: With StrictFIFO a Workload that does not fit blocks those behind it.
                type: string
                default: BestEffortFIFO
                enum:
                - StrictFIFO
                - BestEffortFIFO
              namespaceSelector:
                description: 'The namespaces that may use the queue: {} for all. Unset, none may.'
                type: object
                x-kubernetes-map-type: atomic
                properties:
                  matchLabels:
                    description: Labels that must all have these values.
                    type: object
                    additionalProperties:
                      type: string
                  matchExpressions:
                    description: Requirements that must all be met.
                    type: array
                    x-kubernetes-list-type: atomic
                    items:
                      type: object
                      required:
                      - key
                      - operator
                      properties:
                        key:
                          description: The label to look at.
                          type: string
                        operator:
                          description: In, NotIn, Exists or DoesNotExist.
                          type: string
                        values:
                          description: Needed by In and NotIn, and forbidden with the others.
                          type: array
                          x-kubernetes-list-type: atomic
                          items:
                            type: string
              flavorFungibility:
                description: How to choose between borrowing, preempting and the next flavor.
                type: object
                default: {}
                x-kubernetes-validations:
                - message: preference can only be set when both whenCanBorrow and whenCanPreempt are TryNextFlavor
                  rule: '!has(self.preference) || (self.whenCanBorrow == ''TryNextFlavor'' && self.whenCanPreempt == ''TryNextFlavor'')'
                properties:
                  whenCanBorrow:
                    description: Whether to take a flavor that fits by borrowing, or look further first.
                    type: string
                    default: MayStopSearch
                    enum:
                    - MayStopSearch
                    - TryNextFlavor
                    - Borrow
                  whenCanPreempt:
                    description: Whether to take a flavor that fits by preempting, or look further first.
                    type: string
                    default: TryNextFlavor
                    enum:
                    - MayStopSearch
                    - TryNextFlavor
                    - Preempt
                  preference:
                    description: Which to choose when every flavor needs one or the other. Unset, borrowing.
                    type: string
                    enum:
                    - BorrowingOverPreemption
                    - PreemptionOverBorrowing
              preemption:
                description: Whom a waiting Workload of this queue may evict.
                type: object
                default: {}
                x-kubernetes-validations:
                - message: reclaimWithinCohort=Never and borrowWithinCohort.Policy!=Never
                  rule: '!(self.reclaimWithinCohort == ''Never'' && has(self.borrowWithinCohort) && self.borrowWithinCohort.policy
                    != ''Never'')'
                properties:
                  withinClusterQueue:
                    description: Which Workloads of this queue may be preempted.
                    type: string
                    default: Never
                    enum:
                    - Never
                    - LowerPriority
                    - LowerOrNewerEqualPriority
                  reclaimWithinCohort:
                    description: Which Workloads of queues that borrow may be preempted, to get lent quota back.
                    type: string
                    default: Never
                    enum:
                    - Never
                    - LowerPriority
                    - Any
                  borrowWithinCohort:
                    description: Preemption in other queues by a Workload that itself has to borrow.
                    type: object
                    default: {}
                    properties:
                      policy:
                        description: Whom it may preempt. LowerPriority needs reclaimWithinCohort to be other than Never.
                        type: string
                        default: Never
                        enum:
                        - Never
                        - LowerPriority
                      maxPriorityThreshold:
                        description: The highest priority that it may preempt in this way.
                        type: integer
                        format: int32
              admissionChecks:
                description: Checks for every flavor. It replaces admissionChecksStrategy, and is read back as that.
                type: array
                items:
                  type: string
                  maxLength: 316
              admissionChecksStrategy:
                description: Checks that a Workload must pass after it gets quota and before it starts.
                type: object
                properties:
                  admissionChecks:
                    description: The checks, each with the flavors that it is for.
                    type: array
                    items:
                      type: object
                      required:
                      - name
                      properties:
                        name:
                          description: An AdmissionCheck.
                          type: string
                          maxLength: 316
                        onFlavors:
                          description: It applies only to Workloads that get one of these flavors. Unset, to all.
                          type: array
                          items:
                            type: string
                            maxLength: 253
                            pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
              stopPolicy:
                description: Hold admits nothing new. HoldAndDrain also evicts what runs.
                type: string
                default: None
                enum:
                - None
                - Hold
                - HoldAndDrain
              fairSharing:
                description: The queue's standing in its cohort, when fair sharing is configured.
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
              admissionScope:
                description: How the LocalQueues of this queue take turns.
                type: object
                required:
                - admissionMode
                properties:
                  admissionMode:
                    description: UsageBasedAdmissionFairSharing serves first the LocalQueue that has used least.
                    type: string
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
                description: The quota that Workloads have reserved.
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
                          borrowed:
                            description: The part of the total that is beyond the nominal quota.
                            anyOf:
                            - type: integer
                            - type: string
                            pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                            x-kubernetes-int-or-string: true
              flavorsUsage:
                description: The quota of admitted Workloads.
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
                          borrowed:
                            description: The part of the total that is beyond the nominal quota.
                            anyOf:
                            - type: integer
                            - type: string
                            pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                            x-kubernetes-int-or-string: true
              fairSharing:
                description: The queue's share, when fair sharing is configured.
                type: object
                required:
                - weightedShare
                properties:
                  weightedShare:
                    description: The largest share of a lendable resource that is borrowed, in thousandths, by weight.
                    type: integer
                    format: int64
                  admissionFairSharingStatus:
                    description: 'Not filled in: see the LocalQueues.'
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
              pendingWorkloadsStatus:
                description: 'Not filled in: the visibility API lists pending Workloads.'
                type: object
                required:
                - lastChangeTime
                properties:
                  clusterQueuePendingWorkload:
                    description: The head of the queue.
                    type: array
                    x-kubernetes-list-type: atomic
                    items:
                      type: object
                      required:
                      - name
                      - namespace
                      properties:
                        name:
                          description: The Workload's name.
                          type: string
                        namespace:
                          description: The Workload's namespace.
                          type: string
                  lastChangeTime:
                    description: When the list changed.
                    type: string
                    format: date-time
  - name: v1beta2
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Cohort
      type: string
      jsonPath: .spec.cohortName
    - name: Strategy
      type: string
      jsonPath: .spec.queueingStrategy
      priority: 1
    - name: Pending Workloads
      type: integer
      jsonPath: .status.pendingWorkloads
    - name: Admitted Workloads
      type: integer
      jsonPath: .status.admittedWorkloads
      priority: 1
    schema:
      openAPIV3Schema:
        description: A pool of quota, with the rules by which Workloads get it.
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
            description: The quota and the rules.
            type: object
            x-kubernetes-validations:
            - message: borrowingLimit must be nil when cohort is empty
              rule: '!has(self.cohortName) && has(self.resourceGroups) ? self.resourceGroups.all(rg, rg.flavors.all(f, f.resources.all(r,
                !has(r.borrowingLimit)))) : true'
            properties:
              resourceGroups:
                description: The quota. A resource or a flavor may be in one group only.
                type: array
                maxItems: 16
                x-kubernetes-list-type: atomic
                items:
                  type: object
                  required:
                  - coveredResources
                  - flavors
                  x-kubernetes-validations:
                  - message: flavors must have the same number of resources as the coveredResources
                    rule: self.flavors.all(x, size(x.resources) == size(self.coveredResources))
                  properties:
                    coveredResources:
                      description: Resources that a pod set gets from one flavor together.
                      type: array
                      maxItems: 64
                      minItems: 1
                      x-kubernetes-list-type: atomic
                      items:
                        type: string
                    flavors:
                      description: The flavors to try, in order.
                      type: array
                      maxItems: 64
                      minItems: 1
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
                            description: A ResourceFlavor. A ClusterQueue is inactive while one of its flavors is missing.
                            type: string
                            maxLength: 253
                            pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                          resources:
                            description: A quota for each covered resource, in the same order.
                            type: array
                            maxItems: 64
                            minItems: 1
                            x-kubernetes-list-map-keys:
                            - name
                            x-kubernetes-list-type: map
                            items:
                              type: object
                              required:
                              - name
                              - nominalQuota
                              properties:
                                name:
                                  description: The resource, such as cpu or nvidia.com/gpu.
                                  type: string
                                nominalQuota:
                                  description: The amount that is owned here.
                                  anyOf:
                                  - type: integer
                                  - type: string
                                  pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                                  x-kubernetes-int-or-string: true
                                borrowingLimit:
                                  description: The most that may be used beyond the nominal quota. Needs a cohort above; unset,
                                    no limit.
                                  anyOf:
                                  - type: integer
                                  - type: string
                                  pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                                  x-kubernetes-int-or-string: true
                                lendingLimit:
                                  description: The most unused quota that others may borrow. Needs a cohort above; unset,
                                    all of it.
                                  anyOf:
                                  - type: integer
                                  - type: string
                                  pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                                  x-kubernetes-int-or-string: true
              cohortName:
                description: The cohort in which it lends and borrows. No Cohort object is needed.
                type: string
                maxLength: 253
                pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
              queueingStrategy:
                description: With StrictFIFO a Workload that does not fit blocks those behind it.
                type: string
                default: BestEffortFIFO
                enum:
                - StrictFIFO
                - BestEffortFIFO
              namespaceSelector:
                description: 'The namespaces that may use the queue: {} for all. Unset, none may.'
                type: object
                x-kubernetes-map-type: atomic
                properties:
                  matchLabels:
                    description: Labels that must all have these values.
                    type: object
                    additionalProperties:
                      type: string
                  matchExpressions:
                    description: Requirements that must all be met.
                    type: array
                    x-kubernetes-list-type: atomic
                    items:
                      type: object
                      required:
                      - key
                      - operator
                      properties:
                        key:
                          description: The label to look at.
                          type: string
                        operator:
                          description: In, NotIn, Exists or DoesNotExist.
                          type: string
                        values:
                          description: Needed by In and NotIn, and forbidden with the others.
                          type: array
                          x-kubernetes-list-type: atomic
                          items:
                            type: string
              flavorFungibility:
                description: How to choose between borrowing, preempting and the next flavor.
                type: object
                default: {}
                x-kubernetes-validations:
                - message: preference can only be set when both whenCanBorrow and whenCanPreempt are TryNextFlavor
                  rule: '!has(self.preference) || (self.whenCanBorrow == ''TryNextFlavor'' && self.whenCanPreempt == ''TryNextFlavor'')'
                properties:
                  whenCanBorrow:
                    description: Whether to take a flavor that fits by borrowing, or look further first.
                    type: string
                    default: MayStopSearch
                    enum:
                    - MayStopSearch
                    - TryNextFlavor
                  whenCanPreempt:
                    description: Whether to take a flavor that fits by preempting, or look further first.
                    type: string
                    default: TryNextFlavor
                    enum:
                    - MayStopSearch
                    - TryNextFlavor
                  preference:
                    description: Which to choose when every flavor needs one or the other. Unset, borrowing.
                    type: string
                    enum:
                    - BorrowingOverPreemption
                    - PreemptionOverBorrowing
              preemption:
                description: Whom a waiting Workload of this queue may evict.
                type: object
                default: {}
                x-kubernetes-validations:
                - message: reclaimWithinCohort=Never and borrowWithinCohort.Policy!=Never
                  rule: '!(self.reclaimWithinCohort == ''Never'' && has(self.borrowWithinCohort) && self.borrowWithinCohort.policy
                    != ''Never'')'
                properties:
                  withinClusterQueue:
                    description: Which Workloads of this queue may be preempted.
                    type: string
                    default: Never
                    enum:
                    - Never
                    - LowerPriority
                    - LowerOrNewerEqualPriority
                  reclaimWithinCohort:
                    description: Which Workloads of queues that borrow may be preempted, to get lent quota back.
                    type: string
                    default: Never
                    enum:
                    - Never
                    - LowerPriority
                    - Any
                  borrowWithinCohort:
                    description: Preemption in other queues by a Workload that itself has to borrow.
                    type: object
                    default: {}
                    properties:
                      policy:
                        description: Whom it may preempt. LowerPriority needs reclaimWithinCohort to be other than Never.
                        type: string
                        default: Never
                        enum:
                        - Never
                        - LowerPriority
                      maxPriorityThreshold:
                        description: The highest priority that it may preempt in this way.
                        type: integer
                        format: int32
              admissionChecksStrategy:
                description: Checks that a Workload must pass after it gets quota and before it starts.
                type: object
                required:
                - admissionChecks
                properties:
                  admissionChecks:
                    description: The checks, each with the flavors that it is for.
                    type: array
                    maxItems: 64
                    minItems: 1
                    x-kubernetes-list-map-keys:
                    - name
                    x-kubernetes-list-type: map
                    items:
                      type: object
                      required:
                      - name
                      properties:
                        name:
                          description: An AdmissionCheck.
                          type: string
                          maxLength: 316
                          minLength: 1
                        onFlavors:
                          description: It applies only to Workloads that get one of these flavors. Unset, to all.
                          type: array
                          maxItems: 64
                          x-kubernetes-list-type: set
                          items:
                            type: string
                            maxLength: 253
                            pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
              stopPolicy:
                description: Hold admits nothing new. HoldAndDrain also evicts what runs.
                type: string
                default: None
                enum:
                - None
                - Hold
                - HoldAndDrain
              fairSharing:
                description: The queue's standing in its cohort, when fair sharing is configured.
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
              admissionScope:
                description: How the LocalQueues of this queue take turns.
                type: object
                required:
                - admissionMode
                properties:
                  admissionMode:
                    description: UsageBasedAdmissionFairSharing serves first the LocalQueue that has used least.
                    type: string
                    enum:
                    - UsageBasedAdmissionFairSharing
                    - NoAdmissionFairSharing
              concurrentAdmissionPolicy:
                description: Kept for compatibility with Kueue. It has no effect, and cannot be changed.
                type: object
                required:
                - migration
                properties:
                  migration:
                    description: Moving a running Workload to a flavor that it prefers.
                    type: object
                    required:
                    - mode
                    properties:
                      mode:
                        description: Whether to move at all.
                        type: string
                        enum:
                        - TryPreferredFlavors
                        - RetainFirstAdmission
                        maxLength: 253
                      constraints:
                        description: Limits on where to move.
                        type: object
                        properties:
                          lastAcceptableFlavorName:
                            description: The least preferred flavor to move to.
                            type: string
                            maxLength: 253
                            pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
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
                description: The quota that Workloads have reserved.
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
                          borrowed:
                            description: The part of the total that is beyond the nominal quota.
                            anyOf:
                            - type: integer
                            - type: string
                            pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                            x-kubernetes-int-or-string: true
              flavorsUsage:
                description: The quota of admitted Workloads.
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
                          borrowed:
                            description: The part of the total that is beyond the nominal quota.
                            anyOf:
                            - type: integer
                            - type: string
                            pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                            x-kubernetes-int-or-string: true
              fairSharing:
                description: The queue's share, when fair sharing is configured.
                type: object
                required:
                - weightedShare
                properties:
                  weightedShare:
                    description: The largest share of a lendable resource that is borrowed, in thousandths, by weight.
                    type: integer
                    format: int64
