# The built-in kinds. One List, so that the Kubeflow kinds can share what they have in common.
apiVersion: v1
kind: List
items:
  - &kubeflow
    apiVersion: pykueue/v1
    kind: JobKind
    job: {group: kubeflow.org, version: v1, kind: PyTorchJob, plural: pytorchjobs}
    suspend: spec.runPolicy.suspend
    podSets:
      - {name: master, template: spec.pytorchReplicaSpecs.Master.template, count: spec.pytorchReplicaSpecs.Master.replicas}
      - {name: worker, template: spec.pytorchReplicaSpecs.Worker.template, count: spec.pytorchReplicaSpecs.Worker.replicas}
    priorityClass: spec.runPolicy.schedulingPolicy.priorityClass
    jobNameLabel: training.kubeflow.org/job-name
    podIndexLabel: training.kubeflow.org/replica-index
    status:
      active: {field: status.replicaStatuses.*.active}
      suspended: {condition: Suspended}
      resetSuspended: true
      ready: {condition: Running}
      succeeded: {condition: Succeeded}
      failed: {condition: Failed}

  - <<: *kubeflow
    job: {group: kubeflow.org, version: v1, kind: TFJob, plural: tfjobs}
    podSets:
      - {name: chief, template: spec.tfReplicaSpecs.Chief.template, count: spec.tfReplicaSpecs.Chief.replicas}
      - {name: master, template: spec.tfReplicaSpecs.Master.template, count: spec.tfReplicaSpecs.Master.replicas}
      - {name: ps, template: spec.tfReplicaSpecs.PS.template, count: spec.tfReplicaSpecs.PS.replicas}
      - {name: worker, template: spec.tfReplicaSpecs.Worker.template, count: spec.tfReplicaSpecs.Worker.replicas}
      - {name: evaluator, template: spec.tfReplicaSpecs.Evaluator.template, count: spec.tfReplicaSpecs.Evaluator.replicas}

  - <<: *kubeflow
    job: {group: kubeflow.org, version: v1, kind: XGBoostJob, plural: xgboostjobs}
    podSets:
      - {name: master, template: spec.xgbReplicaSpecs.Master.template, count: spec.xgbReplicaSpecs.Master.replicas}
      - {name: worker, template: spec.xgbReplicaSpecs.Worker.template, count: spec.xgbReplicaSpecs.Worker.replicas}

  - <<: *kubeflow
    job: {group: kubeflow.org, version: v1, kind: PaddleJob, plural: paddlejobs}
    podSets:
      - {name: master, template: spec.paddleReplicaSpecs.Master.template, count: spec.paddleReplicaSpecs.Master.replicas}
      - {name: worker, template: spec.paddleReplicaSpecs.Worker.template, count: spec.paddleReplicaSpecs.Worker.replicas}

  - <<: *kubeflow
    job: {group: kubeflow.org, version: v1, kind: JAXJob, plural: jaxjobs}
    podSets:
      - {name: worker, template: spec.jaxReplicaSpecs.Worker.template, count: spec.jaxReplicaSpecs.Worker.replicas}

  - <<: *kubeflow
    job: {group: kubeflow.org, version: v2beta1, kind: MPIJob, plural: mpijobs}
    podSets:
      - {name: launcher, template: spec.mpiReplicaSpecs.Launcher.template, count: spec.mpiReplicaSpecs.Launcher.replicas}
      - {name: worker, template: spec.mpiReplicaSpecs.Worker.template, count: spec.mpiReplicaSpecs.Worker.replicas}

  - apiVersion: pykueue/v1
    kind: JobKind
    job: {group: jobset.x-k8s.io, version: v1alpha2, kind: JobSet, plural: jobsets}
    suspend: spec.suspend
    podSets:
      - {forEach: spec.replicatedJobs, nameFrom: name, template: template.spec.template, count: replicas}
    jobNameLabel: jobset.sigs.k8s.io/jobset-name
    podIndexLabel: batch.kubernetes.io/job-completion-index
    status:
      active: {field: status.replicatedJobsStatus.*.active}
      suspended: {condition: Suspended}
      resetSuspended: true
      ready: {field: status.replicatedJobsStatus}  # jobset.py then counts the Jobs
      succeeded: {condition: Completed}
      failed: {condition: Failed}

  - apiVersion: pykueue/v1
    kind: JobKind
    job: {group: ray.io, version: v1, kind: RayCluster, plural: rayclusters}
    suspend: spec.suspend
    podSets:
      - {name: head, template: spec.headGroupSpec.template}
      - {forEach: spec.workerGroupSpecs, nameFrom: groupName, template: template, count: [replicas, numOfHosts]}  # within bounds: see ray.py
    jobNameLabel: ray.io/cluster
    status:
      suspended: [{condition: RayClusterSuspended}, {field: status.state, oneOf: [suspended]}]
      ready: {field: status.state, oneOf: [ready]}

  - apiVersion: pykueue/v1
    kind: JobKind
    job: {group: ray.io, version: v1, kind: RayJob, plural: rayjobs}
    suspend: spec.suspend
    podSets:
      - {name: head, template: spec.rayClusterSpec.headGroupSpec.template}
      - {forEach: spec.rayClusterSpec.workerGroupSpecs, nameFrom: groupName, template: template, count: [replicas, numOfHosts]}  # within bounds: see ray.py
    status:
      suspended: {field: status.jobDeploymentStatus, oneOf: [Suspended]}
      ready: {field: status.rayClusterStatus.state, oneOf: [ready]}
      succeeded: {field: status.jobDeploymentStatus, oneOf: [Complete]}  # ray.py reads jobStatus too
      failed: {field: status.jobDeploymentStatus, oneOf: [Failed, ValidationFailed]}

  - apiVersion: pykueue/v1
    kind: JobKind
    job: {group: ray.io, version: v1, kind: RayService, plural: rayservices}
    suspend: spec.rayClusterConfig.suspend
    podSets:
      - {name: head, template: spec.rayClusterConfig.headGroupSpec.template}
      - {forEach: spec.rayClusterConfig.workerGroupSpecs, nameFrom: groupName, template: template, count: [replicas, numOfHosts]}  # within bounds: see ray.py
    status:
      suspended: {field: status.*.rayClusterStatus.state, oneOf: [suspended]}  # of each cluster: see ray_service.py
      ready: {condition: Ready}
