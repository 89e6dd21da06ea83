# shellcheck shell=bash disable=SC2154
# The cluster in Docker, by kind.

name=baton-$(printf %s "$state" | sha256sum | cut -c1-8)
node=$name-control-plane

cluster_up() {
  (($# == 0)) || die "a kind cluster always has a node"
  [[ ! -e $state || -f $state/kind.yaml ]] || die "$state exists and is not a kind cluster's folder: set CLUSTER_DIR"
  if [[ -n $(docker ps --quiet --filter "name=^$node$") ]]; then return; fi
  install -d -m 700 "$state"
  cat >"$state/kind.yaml" <<YAML
apiVersion: kind.x-k8s.io/v1alpha4
kind: Cluster
networking: {apiServerPort: $port}
YAML
  kind create cluster --name "$name" --config "$state/kind.yaml" --image "kindest/node:v$version" --wait 3m
  await kubectl get serviceaccount default
}

cluster_down() {
  [[ -f $state/kind.yaml ]] || return 0
  kind delete cluster --name "$name"
  rm -r "$state"
}

cluster_image() {
  image_archive "$@" | docker exec --interactive "$node" ctr --namespace k8s.io images import - >/dev/null
}

cluster_exec() {
  as_root "enter the node's network" nsenter --target "$(docker inspect --format '{{.State.Pid}}' "$node")" --net "$@"
}

kubelet_pid() { docker exec "$node" systemctl show --property MainPID --value kubelet; }
kubelet_replaced() { kubelet_pid | grep -qvx -e 0 -e "$1"; }

# The kubelet is a service of the node, and the others are static pods.
cluster_restart() {
  if [[ $1 == kubelet ]]; then
    local old; old=$(kubelet_pid)
    docker exec "$node" systemctl kill --signal KILL kubelet
    await kubelet_replaced "$old"
  else
    docker exec "$node" crictl stop --timeout 0 "$(docker exec "$node" crictl ps --quiet --name "$1")"
  fi
}
