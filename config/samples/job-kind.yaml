apiVersion: pykueue/v1
kind: JobKind
job: {group: example.com, version: v1, kind: Sweep, plural: sweeps}
suspend: spec.paused
podSets:
  - name: driver
    template: spec.driver
  - forEach: spec.trials
    nameFrom: name
    template: template
    count: [replicas, podsEach]
status:
  active: {field: status.runningPods}
  ready: {condition: Ready}
  succeeded: {field: status.phase, oneOf: [Done]}
  failed: {field: status.phase, oneOf: [Failed, Cancelled]}
