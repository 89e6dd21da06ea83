#!/usr/bin/env bats
# The policies on pods and Jobs. The objects here only look like Baton's, and never run.
source "$BATS_TEST_DIRNAME/../helpers.bash"

operator=system:serviceaccount:baton-system:baton
marks='{labels: {"baton.run/task": "t", "baton.run/run": "1"}, annotations: {"baton.run/launch": "1"}}'
pod_spec='{restartPolicy: "Never", schedulerName: "nobody", schedulingGates: [{name: "baton.run/once"}, {name: "a.test/gate"}],
  initContainers: [{name: "init", image: "a"}], containers: [{name: "main", image: "a"}, {name: "other", image: "a"}]}'

setup_file() {
  deploy
  setup
  # The API server takes a moment to enforce a new policy.
  await refused "restored or copied" pod 'del(.spec.schedulingGates)' --dry-run=server
}

setup() {
  namespace=$(new_namespace)
  await admin get serviceaccount default
}

admin() { kubectl -n "$namespace" "$@"; }

# pod [JQ_FILTER [ARGUMENT...]] and job [JQ_FILTER [ARGUMENT...]] create one that is named x.
pod() {
  jq -n "{apiVersion: \"v1\", kind: \"Pod\", metadata: ($marks | .name = \"x\"), spec: $pod_spec} | ${1:-.}" | admin create -f - "${@:2}"
}
job() {
  jq -n "{apiVersion: \"batch/v1\", kind: \"Job\", metadata: ($marks | .name = \"x\"),
    spec: {managedBy: \"baton.run/operator\", suspend: true, template: {metadata: $marks, spec: $pod_spec}}} | ${1:-.}" | admin create -f - "${@:2}"
}

# try KIND JQ_FILTER [ARGUMENT...]: that edit of x, as a dry run.
try() { admin get "$1" x -o json | jq "del(.metadata.resourceVersion) | $2" | admin replace -f - --dry-run=server "${@:3}"; }

# controller API_VERSION KIND NAME [UID]: a filter that makes this the only owner.
controller() { echo ".metadata.ownerReferences = [{apiVersion: \"$1\", kind: \"$2\", name: \"$3\", uid: \"${4:-1}\", controller: true}]"; }

# let_operator VERB RESOURCE: a right that kubectl needs for an edit, and that the operator does without.
let_operator() {
  admin create role extra --verb "$1" --resource "$2"
  admin create rolebinding extra --role extra --user $operator
  await admin --as $operator auth can-i "$1" "${2%/*}" --subresource "$(cut -sd/ -f2 <<<"$2")"
}

# only_the_operator KIND: for each line of "FIELD JQ_FILTER", the edit is refused by that field, but not to the operator.
only_the_operator() {
  local field filter
  let_operator update "$1"
  while read -r field filter; do
    refused "denied request: $field" try "$1" "$filter"
    try "$1" "$filter" --as $operator
  done
}

# anybody KIND: each line's edit is allowed.
anybody() {
  local filter
  while read -r filter; do try "$1" "$filter"; done
}

@test "only the operator makes edits to a pod that could start, alter or misjudge its command" {
  pod '.metadata.labels += {"job-name": "x", "batch.kubernetes.io/job-name": "x", "batch.kubernetes.io/controller-uid": "1"}'
  only_the_operator pods <<TABLE
spec.containers .spec.containers[0].image = "b"
spec.containers .spec.containers[1].image = "b"
spec.initContainers .spec.initContainers[0].image = "b"
spec.activeDeadlineSeconds .spec.activeDeadlineSeconds = 1
spec.schedulingGates del(.spec.schedulingGates[0])
spec.schedulingGates del(.spec.schedulingGates)
metadata.labels .metadata.labels["baton.run/index"] = "0"
metadata.labels .metadata.labels["baton.run/run"] = "2"
metadata.labels del(.metadata.labels["baton.run/task"])
metadata.labels del(.metadata.labels)
metadata.labels del(.metadata.labels["job-name"])
metadata.labels .metadata.labels["batch.kubernetes.io/job-name"] = "y"
metadata.labels .metadata.labels["batch.kubernetes.io/controller-uid"] = "2"
metadata.annotations .metadata.annotations["baton.run/permit"] = ""
metadata.annotations .metadata.annotations["baton.run/launch"] = "2"
metadata.annotations del(.metadata.annotations)
metadata.ownerReferences $(controller apps/v1 ReplicaSet other)
TABLE
}

@test "anybody makes the other edits to a pod, and debugs, evicts and deletes it" {
  uid=$(job . -o jsonpath='{.metadata.uid}')
  pod ".metadata.finalizers = [\"a.test/hold\"] | $(controller batch/v1 Job x "$uid")"
  anybody pods <<'TABLE'
.metadata.labels.team = "a" | .metadata.annotations["a.test/baton.run"] = "b"
del(.spec.schedulingGates[1])
.spec.nodeSelector.pool = "a" | .spec.tolerations += [{operator: "Exists"}]
del(.metadata.finalizers)
del(.metadata.ownerReferences)
.metadata.ownerReferences[0].blockOwnerDeletion = false
.metadata.ownerReferences += [{apiVersion: "v1", kind: "ConfigMap", name: "also", uid: "2"}]
TABLE
  refused metadata.ownerReferences try pods '.metadata.ownerReferences[0].uid = "2"'
  admin debug x --image busybox:1.35 --profile baseline
  admin patch pod x --subresource status --type merge -p '{"status": {"message": "from the kubelet"}}'
  admin delete job x --cascade=orphan --timeout 1m
  silent admin get pod x -o jsonpath='{.metadata.ownerReferences}'
  admin create --raw "/api/v1/namespaces/$namespace/pods/x/eviction" -f - <<<'{"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": "x"}}'
  admin patch pod x --type merge -p '{"metadata": {"finalizers": null}}'
  admin delete pod x --ignore-not-found --timeout 1m
}

@test "a copy of a pod is created only behind the gate" {
  refused "restored or copied" pod 'del(.spec.schedulingGates)'
  refused "restored or copied" pod 'del(.spec.schedulingGates[0])'
  pod
}

@test "a pod that only has the label is free, but cannot be made to look like Baton's" {
  pod 'del(.spec.schedulingGates, .metadata.annotations)'
  try pods '.spec.containers[0].image = "b" | del(.metadata.labels)'
  refused metadata.annotations try pods '.metadata.annotations["baton.run/launch"] = "1"'
}

@test "only the operator makes such edits to a Job" {
  job
  only_the_operator jobs <<TABLE
spec.activeDeadlineSeconds .spec.activeDeadlineSeconds = 1
spec.parallelism .spec.parallelism = 2
spec.parallelism .spec.parallelism = 0
spec.template.spec.schedulingGates del(.spec.template.spec.schedulingGates[0])
spec.template.metadata.labels .spec.template.metadata.labels["baton.run/run"] = "2"
spec.template.metadata.annotations .spec.template.metadata.annotations["baton.run/permit"] = "1"
spec.template.metadata.annotations del(.spec.template.metadata.annotations)
metadata.labels del(.metadata.labels["baton.run/task"])
metadata.annotations .metadata.annotations["baton.run/fingerprint"] = "a"
metadata.ownerReferences $(controller batch/v1 CronJob t)
metadata.ownerReferences $(controller baton.run/v1alpha1 Task other)
TABLE
  refused "field is immutable" try jobs '.spec.template.spec.containers[0].image = "b"'
}

@test "a queue places and resumes a Job, and the uninstall hook gives it to its Task" {
  job
  anybody jobs <<TABLE
.spec.suspend = false
.spec.template.spec |= (.nodeSelector.pool = "a" | .tolerations = [{operator: "Exists"}] | .schedulingGates += [{name: "b.test/gate"}])
.spec.template.metadata |= (.labels.queue = "a" | .annotations.workload = "b")
.metadata.labels.queue = "a" | .metadata.annotations.workload = "b"
$(controller baton.run/v1alpha1 Task t)
TABLE
}

@test "only the operator writes the status of a Job that it manages" {
  write_status() { admin patch job x --subresource status --type merge -p '{"status": {"failed": 1}}' --dry-run=server "$@"; }
  job
  refused "only Baton's operator writes the status" write_status
  let_operator get jobs/status
  write_status --as $operator
  # A queue may clear the start time of a Job that it has suspended.
  admin patch job x --subresource status --type merge -p '{"status": {"startTime": "2027-01-01T00:00:00Z"}}' --as $operator
  admin patch job x --subresource status --type merge -p '{"status": {"startTime": null}}'
  admin delete job x
  job 'del(.spec.managedBy)'
  write_status
}

@test "the policies hold in the operator's scope only" {
  inside=$(new_namespace)
  deploy --set "scope.namespaces={$inside}"
  await pod 'del(.spec.schedulingGates)'
  job
  await try jobs '.spec.parallelism = 2'
  namespace=$inside refused "restored or copied" pod 'del(.spec.schedulingGates)'
}
