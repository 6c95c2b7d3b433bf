#!/usr/bin/env bash
# A tour of pykueue. Run it with `make demo`, or `pykueue sandbox config/samples/demo.sh`.
# Each claim is checked against the cluster, and the tour fails where one is not true.
set -euo pipefail
cd "$(dirname "$0")"

if [[ $(kubectl config current-context) != pykueue-sandbox ]]; then
  echo "The demo creates and deletes objects, so it runs only in \`pykueue sandbox\`." >&2
  exit 1
fi

bold='' plain=''
if [[ -t 1 && -z ${NO_COLOR:-} ]]; then bold=$'\e[1m' plain=$'\e[0m'; fi

say() { printf '\n%s# %s%s\n' "$bold" "$*" "$plain"; }

# Print a command as one would type it, and run it.
show() {
  local word line='$'
  for word; do
    if [[ $word == *[\"\{\ ]* ]]; then line+=" '$word'"; else line+=" $word"; fi
  done
  echo "$line"
  "$@"
}

fail() {
  echo "The demo failed: $*" >&2
  kubectl get workloads,pods -o wide >&2
  exit 1
}

await() {
  local deadline=$((SECONDS + 60))
  until "$@" 2>/dev/null; do
    ((SECONDS < deadline)) || fail "gave up waiting for: $*"
    sleep 0.3
  done
}

stays_true() {
  local deadline=$((SECONDS + 3))
  while ((SECONDS < deadline)); do
    "$@" || fail "this did not stay true: $*"
    sleep 0.3
  done
}

field() { kubectl get "$1" -o "jsonpath={$2}"; }
field_is() { [[ $(field "$1" "$2") == "$3" ]]; }
condition_is() { field_is "$1" ".status.conditions[?(@.type==\"$2\")].status" "$3"; }
running() { (($(kubectl get pods --field-selector status.phase=Running -o name | wc -l) == $1)); }
stopped() { condition_is "$1" QuotaReserved False && running 0; }
pod_uids() { kubectl get pods -o 'jsonpath={range .items[*]}{.metadata.uid}{"\n"}{end}'; }
pods_gone() { local now && now=$(pod_uids) && ! grep -qFx "$1" <<<"$now"; }

workload_of() {
  kubectl get workloads -l "kueue.x-k8s.io/job-uid=$(field "$1" .metadata.uid)" -o name |
    sed 's|.*/|workload/|' | grep .
}

a_stopped_job_stays_stopped() {
  say "An admin sets up a queue with room for five pods, and a user submits a PyTorchJob."
  show kubectl apply -f queues.yaml -f pytorchjob.yaml
  train=$(await workload_of pytorchjob/train)
  await running 1
  show kubectl get workloads,pods

  say "Deactivating its Workload stops the job and frees its quota."
  show kubectl patch "$train" --type merge -p '{"spec":{"active":false}}'
  await stopped "$train"
  show kubectl get workloads,pytorchjobs,pods

  say "The user scales the job to two workers. The Workload follows, and the job stays stopped."
  show kubectl patch pytorchjob train --type merge \
    -p '{"spec":{"pytorchReplicaSpecs":{"Worker":{"replicas":2}}}}'
  await field_is "$train" '.spec.podSets[0].count' 2
  stays_true stopped "$train"
  show kubectl get workloads -o 'custom-columns=NAME:.metadata.name,ACTIVE:.spec.active,PODS:.spec.podSets[0].count'
  show kubectl get pods

  say "It runs again only when someone says so."
  show kubectl patch "$train" --type merge -p '{"spec":{"active":true}}'
  await running 2
  show kubectl get workloads,pods
}

a_waiting_job_runs_when_there_is_room() {
  say "A Job of four pods does not fit beside those two. It waits, and pykueue says why."
  show kubectl apply -f job.yaml
  crunch=$(await workload_of job/crunch)
  await condition_is "$crunch" QuotaReserved False
  show kubectl get workloads
  show pykueue top
  show pykueue why job/crunch || code=$?
  ((${code:-0} == 4)) || fail "why did not say that job/crunch is WAITING"

  say "The simulated workers finish. The Job gets their quota, runs, and finishes too."
  show kubectl annotate pods -l training.kubeflow.org/job-name=train sim/run-seconds=0
  await condition_is "$train" Finished True
  await condition_is "$crunch" Finished True
  show kubectl get workloads
  show kubectl delete -f pytorchjob.yaml -f job.yaml
  await field_is workloads '.items[*].metadata.name' ''
  await field_is pods '.items[*].metadata.name' ''
}

a_service_pauses_and_resumes() {
  say "A StatefulSet is queued in the same way."
  show kubectl apply -f statefulset.yaml
  web=$(await workload_of statefulset/web)
  uid=$(field "$web" .metadata.uid)
  await running 2
  show kubectl get workloads,pods

  say "Deactivation pauses it. Its replicas are not touched: new pods wait behind a gate."
  show kubectl patch "$web" --type merge -p '{"spec":{"active":false}}'
  await stopped "$web"
  stays_true stopped "$web"
  show kubectl get workloads,statefulsets,pods

  say "Reactivation resumes it."
  show kubectl patch "$web" --type merge -p '{"spec":{"active":true}}'
  await running 2
  show kubectl get workloads,pods

  say "Deleting every pod does no harm. New ones start under the same Workload and admission."
  old=$(pod_uids)
  # kubectl can wait for ever on the new pod that takes a deleted one's name.
  show kubectl delete pods -l app=web --wait=false
  await pods_gone "$old"
  await running 2
  stays_true field_is "$web" .metadata.uid "$uid"
  condition_is "$web" Admitted True || fail "$web lost its admission"
  show kubectl get workloads,pods
}

a_change_is_tried_on_a_job_log() {
  say "Before changing a queue, an admin replays a job log through it. This log is made up."
  echo '$ pykueue make-trace --seed 2 | pykueue simulate --trace - --from simulate/queues.yaml -f simulate/reserve.yaml'
  pykueue make-trace --seed 2 | pykueue simulate --trace - --from simulate/queues.yaml -f simulate/reserve.yaml
}

a_stopped_job_stays_stopped
a_waiting_job_runs_when_there_is_room
a_service_pauses_and_resumes
a_change_is_tried_on_a_job_log

say "That is the tour. \`pykueue sandbox\` starts a cluster like this one for you to use."
