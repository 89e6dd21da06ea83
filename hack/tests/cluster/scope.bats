#!/usr/bin/env bats
source "$BATS_TEST_DIRNAME/../helpers.bash"

# install_second NAMESPACE: another release, for the namespaces with the label team=NAMESPACE.
install_second() {
  helm install second "$chart" -n baton-system --wait --timeout 3m \
    --set "crds.install=false,rbac.userRoles=false,scope.namespaceSelector.matchLabels.team=$1,test.namespace=$1"
}

# start_chain NAMESPACE: starts the Task chain, whose first command runs until `end_first`.
start_chain() {
  # shellcheck disable=SC2016
  task chain '.spec.commands = [
    {name: "first", outputs: [{name: "id"}], script: "until [ -e /tmp/go ]; do sleep 0.1; done; echo 7 >$BATON_OUTPUTS/id"},
    {name: "second", inputs: [{name: "ID", output: {command: "first", name: "id"}}], script: "test $ID = 7"},
    {name: "undo", runOn: "Delete", script: "true"}]' | kubectl -n "$1" create -f -
}
first_pod() { kubectl -n "$1" get pods -l baton.run/command=first -o name; }
first_runs() { kubectl -n "$1" exec "$(first_pod "$1")" -c main -- true; }
end_first() { kubectl -n "$1" exec "$(first_pod "$1")" -c main -- sh -c 'touch /tmp/go' || true; }
commands_started() { kubectl -n "$1" get jobs -o json | jq -r '[.items[].metadata.labels["baton.run/command"]] | sort | join(" ")'; }
is_released() { silent finalizers tasks,pods -n "$1"; }
has_event() { kubectl -n "$1" get events --field-selector "reason=$2" -o name | grep .; }

@test "two releases share a cluster, and leave alone what is in neither's scope" {
  listed=$(new_namespace) selected=$(new_namespace) outside=$(new_namespace)
  kubectl label namespace "$selected" "team=$selected"
  deploy --set "scope.namespaces={$listed}"
  install_second "$selected"
  refused Forbidden kubectl --as system:serviceaccount:baton-system:baton get secrets -n "$outside"

  task t | kubectl -n "$outside" create -f -
  demo_runs "$listed"
  helm test second -n baton-system
  same "$(kubectl -n "$outside" get task t -o json | jq -c '[.status, .metadata.finalizers]')" '[{"observedGeneration":-1},null]'

  kubectl label namespace "$outside" "team=$selected"
  reaches "$outside" t Succeeded

  uninstall second
  same "$(kubectl -n "$outside" get secrets -l baton.run/role=record -o jsonpath='{.items[*].metadata.ownerReferences[*].name}')" t
  silent finalizers tasks -n "$outside"
  same "$(finalizers tasks -n "$listed" | uniq)" baton.run/cleanup
  uninstall baton
  silent finalizers tasks -n "$listed"
}

@test "a namespace that leaves a scope is released or handed over, and nothing in it runs twice" {
  kept=$(new_namespace) dropped=$(new_namespace) handed=$(new_namespace) unlabelled=$(new_namespace)
  kubectl label namespace "$unlabelled" "team=$handed"
  deploy --set "scope.namespaces={$kept,$dropped,$handed}"
  install_second "$handed"
  for namespace in "$dropped" "$handed" "$unlabelled"; do start_chain "$namespace"; done
  for namespace in "$dropped" "$handed" "$unlabelled"; do await first_runs "$namespace"; done

  kubectl label namespace "$unlabelled" team-
  kubectl label namespace "$handed" "team=$handed"
  deploy --set "scope.namespaces={$kept},scope.leaveWaitSeconds=0"

  # The hook did not wait for the command, and no right is left behind.
  is_released "$dropped"
  same "$(kubectl -n "$dropped" get task chain -o jsonpath='{.status.reason}')" OutOfScope
  has_event "$dropped" OutOfScope
  silent kubectl -n "$dropped" get roles,rolebindings -o name
  # Both of these have a command that an operator is still following.
  same "$(finalizers tasks,pods -n "$handed" | xargs)" "baton.run/cleanup baton.run/result"
  same "$(finalizers tasks,pods -n "$unlabelled" | xargs)" "baton.run/cleanup baton.run/result"

  for namespace in "$dropped" "$handed" "$unlabelled"; do end_first "$namespace"; done
  await is_released "$unlabelled"
  same "$(kubectl -n "$unlabelled" get task chain -o jsonpath='{.status.succeededCommands[*]}')" first
  same "$(commands_started "$unlabelled")" first

  kubectl label namespace "$dropped" "$unlabelled" "team=$handed"
  for namespace in "$dropped" "$handed" "$unlabelled"; do
    reaches "$namespace" chain Succeeded
    same "$(commands_started "$namespace")" "first second"
  done

  # By hand, nothing is taken from an operator that serves the namespace.
  leave=$(code_block docs/operating.md "When a namespace leaves the scope" sh | sed "s/team-a,team-b/$kept/")
  task t | kubectl -n "$kept" create -f -
  reaches "$kept" t Succeeded
  # shellcheck disable=SC2086
  "$baton" ${leave#baton} | grep -F "an operator serves them: $kept/t"
  same "$(finalizers tasks -n "$kept")" baton.run/cleanup

  # An uninstall also covers a namespace that has only just left.
  kubectl label namespace "$dropped" team-
  uninstall second
  is_released "$dropped"
}
