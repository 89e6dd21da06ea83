#!/usr/bin/env bats
source "$BATS_TEST_DIRNAME/../helpers.bash"

setup() { cd "$BATS_TEST_TMPDIR" || exit; }

# Lays out kubectl's and Helm's releases as their makers do, and a path without micromamba.
mirror() {
  local arch helm
  arch=$(debian_arch)
  helm=helm-v$(sed -n 's/^helm_version=//p' "$root/hack/install")-linux-$arch.tar.gz
  kubectl=mirror/dl.k8s.io/release/v$version/bin/linux/$arch/kubectl
  install -D <(echo kubectl) "$kubectl"
  sha256sum <"$kubectl" | head -c 64 >"$kubectl.sha256"
  install -D <(echo helm) "linux-$arch/helm"
  mkdir mirror/get.helm.sh bin
  tar -czf "mirror/get.helm.sh/$helm" "linux-$arch"
  (cd mirror/get.helm.sh && sha256sum "$helm" >"$helm.sha256sum")
  ln -s /usr/bin/* bin
  rm -f bin/micromamba
}

install_from_mirror() { PATH=$PWD/bin CLUSTER_TOOLS=$PWD/tools RELEASE_MIRROR=file://$PWD/mirror "$root/hack/install" "$1"; }
install_client() { install_from_mirror client; }

@test "without micromamba, programs come from their makers' releases, once" {
  mirror
  install_client
  same "$(cat tools/bin/kubectl tools/bin/helm)" $'kubectl\nhelm'
  rm -r mirror
  install_client
}

@test "without micromamba, so do the cluster's programs" {
  mirror
  for program in kube-apiserver kube-controller-manager kube-scheduler kubelet kube-proxy; do
    cp "$kubectl" "${kubectl%/*}/$program"
    cp "$kubectl.sha256" "${kubectl%/*}/$program.sha256"
  done
  coredns=$(sed -n 's/^coredns_version=//p' "$root/hack/install")
  folder=mirror/github.com/coredns/coredns/releases/download/v$coredns archive=coredns_${coredns}_linux_$(debian_arch).tgz
  install -D <(echo coredns) "$folder/coredns"
  (cd "$folder" && tar -czf "$archive" coredns && sha256sum "$archive" >"$archive.sha256")
  # These two come from the distribution.
  install -D /dev/null tools/bin/containerd
  install -D /dev/null tools/bin/etcd
  CLUSTER_DIR=state CLUSTER_PROVIDER=native install_from_mirror cluster
  same "$(cat tools/bin/kube-proxy tools/bin/coredns)" $'kubectl\ncoredns'
}

@test "a download that does not match its checksum is not installed" {
  mirror
  echo changed >>"$kubectl"
  refused "kubectl does not match its checksum" install_client
  : >"$kubectl.sha256"
  refused "kubectl does not match its checksum" install_client
  [[ ! -e tools/bin/kubectl ]]
}

@test "the user's own cluster is never used" {
  # shellcheck disable=SC2016
  seen=$(KUBECONFIG=mine HELM_KUBECONTEXT=mine HELM_KUBEAPISERVER=mine CLUSTER_DIR=state \
    bash -c 'source "$0"; echo "$KUBECONFIG" "${!HELM_KUBE@}"' "$root/hack/lib/common.sh")
  same "$seen" "$PWD/state/kubeconfig"
}

@test "a folder that is not a cluster's is neither used nor deleted" {
  install -D /dev/null mine/kubeconfig
  CLUSTER_DIR=mine refused "not a" "$root/hack/cluster" up
  CLUSTER_DIR=mine "$root/hack/cluster" down
  [[ -f mine/kubeconfig ]]
}

@test "wrong arguments get the usage" {
  for arguments in "" "up --typo" "image name" "restart etcd" exec; do
    # shellcheck disable=SC2086
    refused "cluster down" "$root/hack/cluster" $arguments
  done
}
