# shellcheck shell=bash disable=SC2154
# The cluster as plain processes, in PID, mount and network namespaces of their own. It has no
# route out, and stopping one process removes it all. Everything here runs as root.

source "$root/hack/lib/provisioner.sh"

node_ip=10.244.0.1
service_range=10.96.0.0/16
api_service_ip=10.96.0.1
dns_ip=10.96.0.10

spawn() { "$@" >"$state/log/$1.log" 2>&1 </dev/null & }
init_pid() { pgrep -P "$(cat "$state/pid")"; }
# A process id can be used again, so the process must also be at work in the cluster's folder.
alive() { [[ -f $state/$1 && /proc/$(cat "$state/$1")/cwd -ef $state ]]; }
on_node_network() { nsenter --target "$(init_pid)" --net "$@"; }

# Like spawn, but starts the program again when it is killed.
supervise() {
  while :; do
    "$@" &
    echo $! >"$1.pid"
    wait $! || sleep 1
  done >"$state/log/$1.log" 2>&1 </dev/null &
}

write_credentials() {
  local token; token=$(openssl rand -hex 24)
  openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 30 \
    -subj /CN=local-cluster-ca -keyout ca.key -out ca.crt 2>/dev/null
  # rustls refuses a CA certificate used as a server's, so the server gets one of its own.
  openssl req -x509 -CA ca.crt -CAkey ca.key -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes \
    -days 30 -subj /CN=kube-apiserver -keyout api.key -out api.crt \
    -addext basicConstraints=CA:FALSE -addext extendedKeyUsage=serverAuth,clientAuth \
    -addext "subjectAltName=IP:127.0.0.1,IP:$node_ip,IP:$api_service_ip,DNS:kubernetes.default.svc" 2>/dev/null
  openssl genrsa -out service-account.key 2048 2>/dev/null
  echo "$token,admin,admin,system:masters" >tokens.csv
  cat >kubeconfig <<YAML
apiVersion: v1
kind: Config
current-context: local
contexts: [{name: local, context: {cluster: local, user: admin}}]
clusters: [{name: local, cluster: {server: "https://127.0.0.1:$port", certificate-authority: $state/ca.crt}}]
users: [{name: admin, user: {token: "$token"}}]
YAML
}

start_control_plane() {
  local flags; read -ra flags <<<"${CLUSTER_APISERVER_FLAGS:-}"
  ip link set lo up
  ip link add cni0 type bridge
  ip link set cni0 address 02:00:0a:f4:00:01 up
  ip address add $node_ip/16 dev cni0
  # With the `kubernetes` Service's address on this host, pods reach the API before kube-proxy is ready.
  ip address add $api_service_ip/32 dev lo

  mkdir etcd && mount -t tmpfs tmpfs etcd
  spawn etcd --data-dir etcd/data --quota-backend-bytes 8000000000
  supervise kube-apiserver --etcd-servers http://127.0.0.1:2379 --secure-port 443 \
    --advertise-address $node_ip --service-cluster-ip-range $service_range \
    --tls-cert-file api.crt --tls-private-key-file api.key --token-auth-file tokens.csv \
    --authorization-mode RBAC --allow-privileged \
    --enable-admission-plugins OwnerReferencesPermissionEnforcement \
    --service-account-issuer https://kubernetes.default.svc \
    --service-account-key-file service-account.key --service-account-signing-key-file service-account.key \
    --kubelet-client-certificate api.crt --kubelet-client-key api.key \
    --kubelet-preferred-address-types InternalIP "${flags[@]}"
  spawn socat TCP-LISTEN:"$port",bind=127.0.0.1,fork,reuseaddr,nodelay,backlog=1024 TCP:127.0.0.1:443,nodelay
  spawn socat UNIX-LISTEN:api.sock,fork,backlog=1024 TCP:127.0.0.1:443,nodelay
  await kubectl get --raw /readyz
  # The benchmark's clusters have the stock rate limit, since few users can raise theirs.
  local qps=1000
  [[ $state != *-bench ]] || qps=20
  qps=${CLUSTER_QPS:-$qps}
  supervise kube-controller-manager --kubeconfig kubeconfig --leader-elect=false --secure-port 0 \
    --root-ca-file ca.crt --service-account-private-key-file service-account.key \
    --kube-api-qps "$qps" --kube-api-burst "$((qps * 3 / 2))"
}

start_node() {
  # The kubelet insists on these machine-wide settings; it gets files in their place.
  for setting in vm/overcommit_memory vm/panic_on_oom kernel/panic kernel/panic_on_oops \
    kernel/keys/root_maxkeys kernel/keys/root_maxbytes; do
    cat "/proc/sys/$setting" >"sysctl.${setting##*/}"
    mount --bind "sysctl.${setting##*/}" "/proc/sys/$setting"
  done
  mount -t tmpfs tmpfs /run
  mkdir -p cni var-log var-lib
  mount --bind var-log /var/log
  mount --bind var-lib /var/lib
  mount --make-rshared /

  cat >cni/10-bridge.conflist <<JSON
{"cniVersion": "0.4.0", "name": "pods", "plugins": [{"type": "bridge", "bridge": "cni0",
  "ipam": {"type": "host-local", "subnet": "10.244.0.0/16", "gateway": "$node_ip", "routes": [{"dst": "0.0.0.0/0"}]}}]}
JSON
  # Without CAP_SYS_RESOURCE no process may lower its OOM score: hence restrict_oom_score_adj
  # here and oomScoreAdj below.
  cat >containerd.toml <<TOML
version = 2
disabled_plugins = ["io.containerd.internal.v1.opt"]
[grpc]
address = "$state/containerd.sock"
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "local/pause:1"
restrict_oom_score_adj = true
disable_hugetlb_controller = true
cni = { bin_dir = "/usr/lib/cni", conf_dir = "$state/cni" }
TOML
  cat >kubelet.yaml <<YAML
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
containerRuntimeEndpoint: unix://$state/containerd.sock
authentication: {anonymous: {enabled: false}, webhook: {enabled: false}, x509: {clientCAFile: $state/ca.crt}}
authorization: {mode: AlwaysAllow}
cgroupsPerQOS: false
enforceNodeAllocatable: []
oomScoreAdj: $(cat /proc/self/oom_score_adj)
failSwapOn: false
makeIPTablesUtilChains: false
resolvConf: ""
clusterDNS: [$dns_ip]
clusterDomain: cluster.local
maxPods: 250
# Images cannot be pulled again, so a full disk must not collect them.
imageGCHighThresholdPercent: 100
evictionHard: {memory.available: 100Mi}
volumePluginDir: $state/volume-plugins
YAML
  spawn containerd --config containerd.toml
  await test -S containerd.sock
  mkdir -p busybox/{bin,tmp,etc,usr} && chmod 1777 busybox/tmp && chmod 755 busybox busybox/{bin,etc,usr}
  ln -s ../bin busybox/usr/bin
  install -m 644 <(echo root:x:0:0::/:/bin/sh) busybox/etc/passwd
  install "$(command -v busybox)" busybox/bin/
  for applet in $(busybox --list); do [[ $applet == busybox ]] || ln -s busybox "busybox/bin/$applet"; done
  cluster_image local/pause:1 busybox /bin/sh -c 'trap exit TERM; while :; do sleep 86400 & wait; done'
  cluster_image busybox:1.35 busybox
  spawn kube-scheduler --kubeconfig kubeconfig --leader-elect=false --secure-port 0
  supervise kubelet --config kubelet.yaml --kubeconfig kubeconfig --hostname-override node --node-ip $node_ip
}

# Every setting and rule here belongs to the cluster's own network namespace.
start_services() {
  ip route add $service_range dev cni0
  sysctl -qw net.ipv4.ip_forward=1 net.ipv4.conf.{all,cni0}.send_redirects=0
  # Not every kernel can filter on a bridge. With --masquerade-all none has to: a reply comes back through the node.
  sysctl -qw --ignore net.bridge.bridge-nf-call-iptables=0
  # The size of the connection table is the machine's, and 0 leaves it alone.
  supervise kube-proxy --kubeconfig kubeconfig --hostname-override node --proxy-mode iptables --masquerade-all \
    --conntrack-max-per-core 0 --oom-score-adj "$(cat /proc/self/oom_score_adj)" --iptables-sync-period 10m
}

start_dns() {
  ip address add $dns_ip/32 dev lo
  # With no route out, a name outside the cluster is answered at once: there is none.
  cat >Corefile <<COREFILE
cluster.local in-addr.arpa {
  bind $dns_ip
  errors
  kubernetes {
    kubeconfig $state/kubeconfig
  }
}
. {
  bind $dns_ip
  template ANY ANY {
    rcode NXDOMAIN
  }
}
COREFILE
  supervise coredns -conf Corefile
}

cluster_inside() {
  start_control_plane
  if [[ ${1:-} != --no-node ]]; then
    start_node
    start_services
    start_dns
    start_provisioner
  fi
  wait
}

cluster_up() {
  if ! alive pid; then
    cluster_down
    [[ ! -e $state ]] || die "$state exists and is not a cluster's folder: set CLUSTER_DIR"
    [[ -z $(ss -Hltn "sport = :$port") ]] || die "port $port is taken: set CLUSTER_PORT"
    mkdir -m 700 "$state" "$state/log"
    cd "$state" || exit
    write_credentials
    chown "${CLUSTER_OWNER:-0}" . log kubeconfig ca.crt
    setsid unshare --pid --fork --kill-child --mount --mount-proc --net \
      tini -- "$root/hack/cluster" inside "$@" >log/boot.log 2>&1 </dev/null &
    echo $! >pid
    setsid socat TCP-LISTEN:"$port",bind=127.0.0.1,fork,reuseaddr,nodelay,backlog=1024 UNIX-CONNECT:"$state/api.sock" \
      >log/relay.log 2>&1 </dev/null &
    echo $! >relay.pid
  elif [[ ${1:-} != --no-node && ! -f $state/kubelet.yaml ]]; then
    die "the cluster in $state has no node: take it down first"
  fi
  trap 'say "the logs are in $state/log"' EXIT
  await kubectl get serviceaccount default
  if [[ ${1:-} != --no-node ]]; then
    await kubectl wait node/node --for condition=Ready --timeout 0
    await kubectl get storageclass standard
    await on_node_network busybox nslookup kubernetes.default.svc.cluster.local $dns_ip
  fi
  trap - EXIT
}

cluster_down() {
  if alive pid; then
    local init; init=$(init_pid)
    kill -KILL "$init"
    await test ! -e "/proc/$init"
  fi
  if alive relay.pid; then
    local relay; relay=$(cat "$state/relay.pid")
    kill -- "-$relay"
    await test ! -e "/proc/$relay/cwd"
  fi
  [[ ! -f $state/tokens.csv ]] || rm -rf "$state"
}

cluster_image() {
  image_archive "$@" | ctr --address "$state/containerd.sock" --namespace k8s.io images import - >/dev/null
}

cluster_exec() {
  alive pid || die "no cluster is up in $state"
  exec nsenter --target "$(init_pid)" --net "$@"
}

cluster_restart() {
  alive pid || die "no cluster is up in $state"
  local old; old=$(cat "$state/$1.pid")
  nsenter --target "$(init_pid)" --pid kill -KILL "$old"
  await grep -qvx "$old" "$state/$1.pid"
}
