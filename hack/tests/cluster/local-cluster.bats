#!/usr/bin/env bats
# What the local cluster gives its pods: Services, DNS and volumes.
# shellcheck disable=SC2154
source "$BATS_TEST_DIRNAME/../helpers.bash"

setup() {
  namespace=$(new_namespace)
  await kubectl -n "$namespace" get serviceaccount default
}

# pod NAME SCRIPT [JQ_FILTER]: starts a pod, changed by the filter.
pod() {
  jq -n --arg name "$1" --arg script "$2" '{apiVersion: "v1", kind: "Pod", metadata: {name: $name, labels: {app: $name}},
    spec: {restartPolicy: "Never", terminationGracePeriodSeconds: 1, automountServiceAccountToken: false,
      containers: [{name: "main", image: "busybox:1.35", command: ["sh", "-ec", $script]}]}}'" | ${3:-.}" |
    kubectl -n "$namespace" create -f -
}

inside() { kubectl -n "$namespace" exec "$1" -- "${@:2}"; }

@test "a Service is reached by its name, from another pod, from its own pod and from the node" {
  pod server 'echo hello >/tmp/index.html; httpd -f -p 8080 -h /tmp'
  pod client 'sleep 600'
  kubectl -n "$namespace" expose pod server --name web --port 80 --target-port 8080
  await inside client timeout 2 wget -qO- http://web
  same "$(inside client wget -qO- "http://web.$namespace.svc.cluster.local")" hello
  same "$(inside server wget -qO- http://web)" hello
  address=$(kubectl -n "$namespace" get service web -o jsonpath='{.spec.clusterIP}')
  same "$("$root/hack/cluster" exec busybox wget -qO- -Y off "http://$address")" hello
  refused NXDOMAIN inside client nslookup nothing.invalid
}

@test "a claim gets a volume that any user can write to, and that is removed with the claim" {
  kubectl -n "$namespace" create -f - <<<'{"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": "data"},
    "spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}}'
  pod writer 'echo kept >/data/file' '.spec.securityContext.runAsUser = 1234
    | .spec.volumes = [{name: "data", persistentVolumeClaim: {claimName: "data"}}]
    | .spec.containers[0].volumeMounts = [{name: "data", mountPath: "/data"}]'
  kubectl -n "$namespace" wait pod/writer --for 'jsonpath={.status.phase}=Succeeded' --timeout 2m
  volume=$(kubectl -n "$namespace" get persistentvolumeclaim data -o jsonpath='{.spec.volumeName}')
  uses_kind || same "$(cat "$state/volumes/$volume/file")" kept

  kubectl -n "$namespace" delete pod/writer persistentvolumeclaim/data
  kubectl wait "persistentvolume/$volume" --for delete --timeout 2m
  [[ ! -e $state/volumes/$volume ]]
}
