# Makes a container a Kubernetes node. It is given NODE, ADDRESS, GATEWAY, PODS (its pods' subnet), REGISTRY, DNS and DOMAIN,
# the host's /usr, the servers in /muster, and its cluster's files in /etc/cluster.
set -eu
export PATH=/muster/kubernetes:/usr/sbin:/usr/bin

# A kubelet writes these settings of the whole host unless they have these values. So it sees plain files in their place.
for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
  kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
  file=/run/$(echo "${setting%=*}" | tr / .)
  echo "${setting#*=}" >"$file"
  mount --bind "$file" "/proc/sys/${setting%=*}"
done
mount --make-rshared /
for hierarchy in $(awk '$3 ~ /^cgroup/ {print $2}' /proc/mounts); do
  mount -o remount,bind,rw "$hierarchy"
done
# With cgroup v2, a group that has processes can have no children with limits.
if [ -e /sys/fs/cgroup/cgroup.controllers ]; then
  mkdir -p /sys/fs/cgroup/node
  echo $$ >/sys/fs/cgroup/node/cgroup.procs
  sed 's/[^ ]*/+&/g' /sys/fs/cgroup/cgroup.controllers >/sys/fs/cgroup/cgroup.subtree_control
fi

# These are settings of the container's own network. The pods' subnet is a part of that, and the node answers for its pods.
echo 1 >/proc/sys/net/ipv4/ip_forward
echo 1 >/proc/sys/net/ipv4/conf/eth0/proxy_arp
echo 0 >/proc/sys/net/ipv4/neigh/eth0/proxy_delay
ip route replace default via "$GATEWAY"
printf 'nameserver %s\nsearch %s\n' "$DNS" "$DOMAIN" >/etc/resolv.conf
echo 'root:x:0:0::/:/bin/sh' >/etc/passwd
echo "$NODE" | md5sum | cut -c 1-32 >/etc/machine-id

mkdir -p /etc/cni/net.d /etc/containerd/certs.d/images.test /etc/kubelet.d /var/log /var/lib/volumes
cat >/etc/cni/net.d/10-pods.conflist <<EOF
{"cniVersion": "1.0.0", "name": "pods", "plugins": [{"type": "bridge", "bridge": "pods", "isDefaultGateway": true,
  "hairpinMode": true, "ipam": {"type": "host-local", "subnet": "$PODS", "dataDir": "/run/cni"}}]}
EOF
# That name stands for the registry of the tests.
printf 'server = "http://%s"\n[host]\n' "$REGISTRY" >/etc/containerd/certs.d/images.test/hosts.toml
cat >/etc/containerd/config.toml <<EOF
version = 2
[plugins."io.containerd.grpc.v1.cri"]
  sandbox_image = "images.test/pause:1"
  restrict_oom_score_adj = true
  disable_apparmor = true
  disable_hugetlb_controller = true
  registry.config_path = "/etc/containerd/certs.d"
  cni.bin_dir = "/usr/lib/cni"
EOF
cat >/etc/kubelet.yaml <<EOF
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
authentication: {anonymous: {enabled: true}, webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
cgroupDriver: cgroupfs
failCgroupV1: false
failSwapOn: false
oomScoreAdj: 0
clusterDNS: [$DNS]
clusterDomain: $DOMAIN
resolvConf: ""
serializeImagePulls: false
registryPullQPS: 0
nodeLeaseDurationSeconds: 12
# The host's disk may be almost full, which is not for these nodes to mend.
evictionHard: {memory.available: 1Mi}
imageGCHighThresholdPercent: 100
EOF

containerd >>/var/log/containerd.log 2>&1 &
# Without these zeros, kube-proxy too would change settings of the whole host.
kube-proxy --kubeconfig /etc/cluster/kubeconfig --hostname-override "$NODE" --masquerade-all --oom-score-adj 0 \
  --conntrack-max-per-core 0 --conntrack-tcp-timeout-established 0 --conntrack-tcp-timeout-close-wait 0 >>/var/log/kube-proxy.log 2>&1 &
if [ "$DNS" = "$ADDRESS" ]; then
  coredns -conf /etc/cluster/Corefile >>/var/log/coredns.log 2>&1 &
fi
# A test gives the kubelet other settings by putting them in /etc/kubelet.d and ending it.
while true; do
  kubelet --config /etc/kubelet.yaml --config-dir /etc/kubelet.d --kubeconfig /etc/cluster/kubeconfig \
    --hostname-override "$NODE" --node-ip "$ADDRESS" >>/var/log/kubelet.log 2>&1 &
  echo $! >/run/kubelet.pid
  wait $! || sleep 1
done
