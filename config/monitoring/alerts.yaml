apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: kueue-alerts
  namespace: kueue-system
  labels:
    app.kubernetes.io/name: pykueue
spec:
  groups:
    - name: pykueue-manager
      rules:
        - alert: PykueueDown
          expr: absent(up{job="kueue-controller-manager-metrics-service"} == 1)
          for: 5m
          labels: {severity: critical}
          annotations:
            summary: No replica of the pykueue manager answers
            description: >-
              Queued jobs cannot be created or admitted, and namespaces do not finish deleting.
              Look at the pods of the Deployment kueue-controller-manager.
        - alert: PykueueHasNoLeader
          expr: max(leader_election_master_status{job="kueue-controller-manager-metrics-service"}) == 0
          for: 5m
          labels: {severity: critical}
          annotations:
            summary: No replica of the pykueue manager admits anything
            description: >-
              Another process holds the Lease, or a kind cannot be listed. The manager's log
              says which.
        # A standby that is blocked does not count while another replica leads.
        - alert: PykueueCannotAdmit
          expr: |
            max by (reason) (
              pykueue_admission_blocked == 1
              unless on (instance, pod) (
                leader_election_master_status{job="kueue-controller-manager-metrics-service"} == 0
                and on () leader_election_master_status{job="kueue-controller-manager-metrics-service"} == 1
              )
            )
          for: 5m
          labels: {severity: critical}
          annotations:
            summary: The pykueue manager can admit nothing ({{ $labels.reason }})
            description: Running work goes on, and waiting work stays. The manager's log has the cause.
        - alert: PykueueKeepsFailing
          expr: sum by (type) (increase(pykueue_errors_total[15m])) > 0
          for: 30m
          labels: {severity: warning}
          annotations:
            summary: The pykueue manager keeps meeting errors of the type {{ $labels.type }}
            description: Other work goes on. The manager's log names each object and the cause.
        - alert: PykueueSaturated
          expr: rate(process_cpu_seconds_total{job="kueue-controller-manager-metrics-service"}[5m]) > 0.9
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: The pykueue manager uses all of the one core that it can use
            description: >-
              Admissions and webhooks slow down. Look for a client that keeps editing queued
              objects, or turn off the metrics of LocalQueues.
    - name: pykueue-queues
      rules:
        - alert: ClusterQueueInactive
          expr: |
            sum by (cluster_queue) (kueue_pending_workloads{replica_role!="follower"}) > 0
            and on (cluster_queue)
            kueue_cluster_queue_status{replica_role!="follower", status="active"} == 0
          for: 30m
          labels: {severity: warning}
          annotations:
            summary: ClusterQueue {{ $labels.cluster_queue }} is inactive while Workloads wait
            description: >-
              Its Active condition says why: it is stopped or being deleted, or lacks a flavor,
              a topology or an admission check.
        - alert: ClusterQueueStarved
          expr: |
            sum by (cluster_queue) (kueue_pending_workloads{replica_role!="follower"}) > 0
            and on (cluster_queue)
            kueue_reserving_active_workloads{replica_role!="follower"} == 0
            and on (cluster_queue)
            kueue_cluster_queue_status{replica_role!="follower", status="active"} == 1
          for: 1h
          labels: {severity: warning}
          annotations:
            summary: ClusterQueue {{ $labels.cluster_queue }} runs nothing while Workloads wait
            description: >-
              They may never fit, or the queue's quota is lent out. The QuotaReserved condition
              of a waiting Workload says which.
        - alert: AdmissionChecksStalled
          expr: |
            sum by (cluster_queue) (
              kueue_reserving_active_workloads{replica_role!="follower"}
              - kueue_admitted_active_workloads{replica_role!="follower"}
            ) > 0
            unless on (cluster_queue) increase(kueue_admitted_workloads_total[10m]) > 0
          for: 1h
          labels: {severity: warning}
          annotations:
            summary: Quota of ClusterQueue {{ $labels.cluster_queue }} waits for admission checks
            description: >-
              Nothing has been admitted for an hour. Look at status.admissionChecks of the
              Workloads that have quota reserved, and at the controllers of those checks.
        - alert: AdmittedPodsDoNotStart
          expr: |
            sum by (cluster_queue) (
              increase(kueue_evicted_workloads_total{reason="PodsReadyTimeout"}[2h])
            ) >= 3
          labels: {severity: warning}
          annotations:
            summary: Workloads of ClusterQueue {{ $labels.cluster_queue }} keep timing out
            description: >-
              Their pods do not become ready. The quota may exceed what the nodes have, or
              images cannot be pulled.
        - alert: PreemptionChurn
          expr: |
            sum by (cluster_queue) (increase(kueue_evicted_workloads_total{reason="Preempted"}[1h]))
            - sum by (cluster_queue) (increase(kueue_evicted_workloads_once_total{reason="Preempted"}[1h]))
            >= 20
          labels: {severity: info}
          annotations:
            summary: The same Workloads of ClusterQueue {{ $labels.cluster_queue }} keep being preempted
            description: They lose their progress each time. Review their priority and the queue's quota.
    - name: pykueue-jobs
      rules:
        - alert: WorkloadsCanNeverStart
          expr: max by (cluster_queue) (pykueue_never_fitting_workloads{replica_role!="follower"}) > 0
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: >-
              Workloads
              {{ with $labels.cluster_queue }}of ClusterQueue {{ . }}{{ else }}without a ClusterQueue{{ end }}
              can never start: {{ $value }}
            description: >-
              Waiting will not help them. `pykueue why -A` lists them as NEVER, and
              `pykueue why` for one of them says what to change.
        - alert: WorkloadWaitsTooLong
          expr: max by (cluster_queue) (pykueue_oldest_wait_seconds{replica_role!="follower"}) > 6 * 3600
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: >-
              A Workload of ClusterQueue {{ $labels.cluster_queue }} has waited for
              {{ $value | humanizeDuration }}
            description: >-
              Find it with `pykueue jobs -A`. `pykueue why` says what is in its way, whether later
              jobs overtake it, and what would start it.
        - alert: AdmittedPodsUnschedulable
          expr: max by (cluster_queue) (pykueue_unschedulable_workloads{replica_role!="follower"}) > 0
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: >-
              Admitted Workloads of ClusterQueue {{ $labels.cluster_queue }} have pods
              for which there is no node: {{ $value }}
            description: >-
              They keep quota that they cannot use. `pykueue why -A` lists them as UNSCHEDULABLE,
              with kube-scheduler's message.
        - alert: JobsStoppedAtTheirLimit
          expr: |
            sum by (namespace, underlying_cause) (
              pykueue_deactivated_workloads{
                replica_role!="follower",
                underlying_cause=~"MaximumExecutionTimeExceeded|RequeuingLimitExceeded"
              }
            ) > 0
          for: 15m
          labels: {severity: info}
          annotations:
            summary: >-
              Jobs in namespace {{ $labels.namespace }} are stopped
              ({{ $labels.underlying_cause }}): {{ $value }}
            description: >-
              They have used up their time limit or their retries, and will not run again by
              themselves. Their owner can find them with `pykueue why -n {{ $labels.namespace }}`,
              and run each again with `pykueue resume`, or delete it.
        # A few GPUs are always left between jobs, so a tenth of the flavor must be idle.
        - alert: GPUsIdleWhileWorkWaits
          expr: |
            max by (flavor, resource) (
              pykueue_flavor_idle_capacity{replica_role!="follower", resource=~".*(gpu|/mig-|/tpu).*"} > 0
              and pykueue_flavor_idle_capacity >= pykueue_flavor_usable_capacity / 10
              and pykueue_flavor_resource_pending > 0
            )
          for: 30m
          labels: {severity: warning}
          annotations:
            summary: >-
              {{ $value }} {{ $labels.resource }} of flavor {{ $labels.flavor }} are idle while
              Workloads wait for some
            description: >-
              `pykueue why` for the first waiting job says what keeps it from them: quota, a
              borrowing or lending limit, the order of a StrictFIFO queue, or free GPUs that are
              spread over too many nodes.
        - alert: QuotaAboveNodes
          expr: |
            max by (flavor, resource) (
              pykueue_flavor_nominal_quota{replica_role!="follower"} - pykueue_flavor_usable_capacity
            ) > 0
          for: 1h
          labels: {severity: warning}
          annotations:
            summary: >-
              The quota for {{ $labels.resource }} in flavor {{ $labels.flavor }} is
              {{ $value | humanize }} above what its nodes have
            description: >-
              Queues cannot all get their quota. Bring back the nodes that are cordoned or not
              ready, or try a lower quota with `pykueue plan`. Silence this for a flavor that an
              autoscaler grows.
