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
