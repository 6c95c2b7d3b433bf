"""The adapter for Kubeflow Trainer's TrainJob, which has no pod templates of its own.

A TrainJob names a *runtime*, which has the template of a JobSet. Trainer patches and resizes that
as the TrainJob says, and creates the JobSet at once, even for a TrainJob that is suspended. A stage
here is one of its replicated jobs, and becomes one pod set.

- `runtimes` works out the JobSet that Trainer would make from a runtime.
- `job_templates` decides whether that, the real JobSet or the Workload describes the pods.
- `patches` reads `spec.runtimePatches`, of which one entry carries the admission.
- `adapter` is the `JobKind`.
"""
