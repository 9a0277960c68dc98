#!/bin/bash
# Turns a stock Ubuntu server, x86 or Arm, into a Kubernetes node.
# Usage: install-node KUBERNETES_VERSION PRIVATE_NETWORK
set -euo pipefail
version=$(echo "$1" | tr -d v)
repository="https://pkgs.k8s.io/core:/stable:/v$(echo "$version" | cut -d. -f1,2)/deb"

retry() {
  for _ in $(seq 30); do
    "$@" && return
    sleep 5
  done
  echo "install-node: gave up on: $*" >&2
  return 1
}

swapoff --all
printf '%s\n' overlay br_netfilter >/etc/modules-load.d/kubernetes.conf
modprobe --all overlay br_netfilter
printf '%s = 1\n' net.ipv4.ip_forward net.bridge.bridge-nf-call-iptables \
  net.bridge.bridge-nf-call-ip6tables >/etc/sysctl.d/90-kubernetes.conf
sysctl --load /etc/sysctl.d/90-kubernetes.conf

export DEBIAN_FRONTEND=noninteractive
mkdir -p /etc/apt/keyrings /etc/containerd
retry curl -fsSL --max-time 60 -o /etc/apt/keyrings/kubernetes.asc "$repository/Release.key"
echo "deb [signed-by=/etc/apt/keyrings/kubernetes.asc] $repository/ /" \
  >/etc/apt/sources.list.d/kubernetes.list
retry apt-get update --error-on=any
retry apt-get install -y containerd conntrack \
  "kubelet=$version-*" "kubeadm=$version-*" "kubectl=$version-*"
apt-mark hold containerd kubelet kubeadm kubectl

cat >/etc/containerd/config.toml <<'END'
version = 2
[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
runtime_type = "io.containerd.runc.v2"
[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc.options]
SystemdCgroup = true
END
systemctl enable containerd kubelet
systemctl restart containerd

# The firewall closes the public interface, so etcd, the API server and the kubelet use the private one.
private_ip() {
  ip -4 -oneline address show to "$1" | grep -m 1 -oP 'inet \K[0-9.]+'
}
address=$(retry private_ip "$2")
sed -i "s/PRIVATE_IP/$address/" /run/kubeadm/kubeadm*.yaml
