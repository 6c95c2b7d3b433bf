# The job kinds that pykueue manages, by framework name. RBAC and webhook rules come from here.
#
#   rights:  what the manager needs besides get, list and watch, by subresource ("" for the kind)
#   reads:   the other resources that describe its pods, by group, which are only read
#   serving: its pods are queued, so the webhooks also see its updates
#   roles:   batch users may edit it, as batch admins may every kind
batch/job:
  group: batch
  version: v1
  kind: Job
  plural: jobs
  rights: {"": [patch, delete], status: [patch], finalizers: [update]}
  roles: true
kubeflow.org/pytorchjob:
  group: kubeflow.org
  version: v1
  kind: PyTorchJob
  plural: pytorchjobs
  rights: {"": [patch, delete], status: [patch], finalizers: [update]}
  roles: true
kubeflow.org/tfjob:
  group: kubeflow.org
  version: v1
  kind: TFJob
  plural: tfjobs
  rights: {"": [patch, delete], status: [patch], finalizers: [update]}
  roles: true
kubeflow.org/xgboostjob:
  group: kubeflow.org
  version: v1
  kind: XGBoostJob
  plural: xgboostjobs
  rights: {"": [patch, delete], status: [patch], finalizers: [update]}
  roles: true
kubeflow.org/paddlejob:
  group: kubeflow.org
  version: v1
  kind: PaddleJob
  plural: paddlejobs
  rights: {"": [patch, delete], status: [patch], finalizers: [update]}
  roles: true
kubeflow.org/jaxjob:
  group: kubeflow.org
  version: v1
  kind: JAXJob
  plural: jaxjobs
  rights: {"": [patch, delete], status: [patch], finalizers: [update]}
  roles: true
kubeflow.org/mpijob:
  group: kubeflow.org
  version: v2beta1
  kind: MPIJob
  plural: mpijobs
  rights: {"": [patch, delete], status: [patch], finalizers: [update]}
  roles: true
jobset.x-k8s.io/jobset:
  group: jobset.x-k8s.io
  version: v1alpha2
  kind: JobSet
  plural: jobsets
  rights: {"": [patch, delete], status: [patch], finalizers: [update]}
  roles: true
ray.io/raycluster:
  group: ray.io
  version: v1
  kind: RayCluster
  plural: rayclusters
  rights: {"": [patch, delete], finalizers: [update]}
  roles: true
ray.io/rayjob:
  group: ray.io
  version: v1
  kind: RayJob
  plural: rayjobs
  rights: {"": [patch, delete], status: [patch], finalizers: [update]}
  roles: true
ray.io/rayservice:
  group: ray.io
  version: v1
  kind: RayService
  plural: rayservices
  rights: {"": [patch, delete], finalizers: [update]}
  roles: true
sparkoperator.k8s.io/sparkapplication:
  group: sparkoperator.k8s.io
  version: v1beta2
  kind: SparkApplication
  plural: sparkapplications
  rights: {"": [patch, delete], finalizers: [update]}
  roles: true
trainer.kubeflow.org/trainjob:
  group: trainer.kubeflow.org
  version: v1alpha1
  kind: TrainJob
  plural: trainjobs
  rights: {"": [patch, delete], status: [patch], finalizers: [update]}
  reads:
    jobset.x-k8s.io: [jobsets]
    trainer.kubeflow.org: [clustertrainingruntimes, trainingruntimes]
  roles: true
workload.codeflare.dev/appwrapper:
  group: workload.codeflare.dev
  version: v1beta2
  kind: AppWrapper
  plural: appwrappers
  rights: {"": [patch, delete], finalizers: [update]}
  roles: true
pod:
  group: ""
  version: v1
  kind: Pod
  plural: pods
  rights: {finalizers: [update]}
deployment:
  group: apps
  version: v1
  kind: Deployment
  plural: deployments
  rights: {"": [patch]}
  serving: true
statefulset:
  group: apps
  version: v1
  kind: StatefulSet
  plural: statefulsets
  rights: {"": [patch], finalizers: [update]}
  serving: true
leaderworkerset.x-k8s.io/leaderworkerset:
  group: leaderworkerset.x-k8s.io
  version: v1
  kind: LeaderWorkerSet
  plural: leaderworkersets
  rights: {"": [patch], finalizers: [update]}
  serving: true
  roles: true
