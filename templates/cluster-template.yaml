# A kubeadm cluster on stock Ubuntu, with a private network and the cloud controller that caphz hosts.
# It needs a Secret named hcloud in its namespace, with the API token under the key hcloud.
apiVersion: cluster.x-k8s.io/v1beta2
kind: Cluster
metadata:
  name: ${CLUSTER_NAME}
spec:
  clusterNetwork:
    pods:
      cidrBlocks: [10.244.0.0/16]
  controlPlaneRef:
    apiGroup: controlplane.cluster.x-k8s.io
    kind: KubeadmControlPlane
    name: ${CLUSTER_NAME}-control-plane
  infrastructureRef:
    apiGroup: infrastructure.cluster.x-k8s.io
    kind: HetznerCluster
    name: ${CLUSTER_NAME}
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta2
kind: HetznerCluster
metadata:
  name: ${CLUSTER_NAME}
spec:
  controlPlaneRegions:
    - ${HCLOUD_REGION}
  controlPlaneLoadBalancer:
    region: ${HCLOUD_REGION}
  hcloudNetwork:
    enabled: true
    cidrBlock: 10.0.0.0/16
    subnetCidrBlock: 10.0.0.0/24
    networkZone: ${HCLOUD_NETWORK_ZONE:=eu-central}
  hcloudPlacementGroups:
    - name: control-plane
    - name: md-0
  # Firewalls filter only the public interface. Nodes and the API's load balancer talk over the private network.
  firewalls:
    controlPlane:
      rules:
        - description: SSH
          protocol: tcp
          port: "22"
          sourceIPs: [0.0.0.0/0, "::/0"]
        - description: Ping and path MTU discovery
          protocol: icmp
          sourceIPs: [0.0.0.0/0, "::/0"]
    workers:
      rules:
        - description: SSH
          protocol: tcp
          port: "22"
          sourceIPs: [0.0.0.0/0, "::/0"]
        - description: Ping and path MTU discovery
          protocol: icmp
          sourceIPs: [0.0.0.0/0, "::/0"]
        - description: Node ports, for Services whose load balancer targets public addresses
          protocol: tcp
          port: "30000-32767"
          sourceIPs: [0.0.0.0/0, "::/0"]
  sshKeys:
    hcloud:
      - name: "${SSH_KEY_NAME}"
  hetznerSecretRef:
    name: hcloud
    key:
      hcloudToken: hcloud
  skipCreatingHetznerSecretInWorkloadCluster: true
  cloudController:
    node:
      enabled: true
    nodeLifecycle:
      enabled: true
    service:
      enabled: true
---
apiVersion: controlplane.cluster.x-k8s.io/v1beta2
kind: KubeadmControlPlane
metadata:
  name: ${CLUSTER_NAME}-control-plane
spec:
  replicas: ${CONTROL_PLANE_MACHINE_COUNT}
  version: ${KUBERNETES_VERSION}
  machineTemplate:
    spec:
      infrastructureRef:
        apiGroup: infrastructure.cluster.x-k8s.io
        kind: HetznerMachineTemplate
        name: ${CLUSTER_NAME}-control-plane
  kubeadmConfigSpec:
    # install-node replaces PRIVATE_IP with the server's address.
    initConfiguration:
      localAPIEndpoint:
        advertiseAddress: PRIVATE_IP
      nodeRegistration:
        kubeletExtraArgs:
          - name: cloud-provider
            value: external
          - name: node-ip
            value: PRIVATE_IP
    joinConfiguration:
      controlPlane:
        localAPIEndpoint:
          advertiseAddress: PRIVATE_IP
      nodeRegistration:
        kubeletExtraArgs:
          - name: cloud-provider
            value: external
          - name: node-ip
            value: PRIVATE_IP
    # When you change the Kubernetes version, change it here too.
    preKubeadmCommands:
      - /usr/local/sbin/install-node ${KUBERNETES_VERSION} 10.0.0.0/16
    files:
      - path: /usr/local/sbin/install-node
        permissions: "0755"
        content: |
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
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta2
kind: HetznerMachineTemplate
metadata:
  name: ${CLUSTER_NAME}-control-plane
spec:
  template:
    spec:
      type: ${HCLOUD_CONTROL_PLANE_MACHINE_TYPE}
      fallbackTypes: ${HCLOUD_CONTROL_PLANE_FALLBACK_TYPES:=[]}
      imageName: ubuntu-24.04
      placementGroupName: control-plane
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: MachineDeployment
metadata:
  name: ${CLUSTER_NAME}-md-0
spec:
  clusterName: ${CLUSTER_NAME}
  replicas: ${WORKER_MACHINE_COUNT}
  selector:
    matchLabels:
      nodepool: ${CLUSTER_NAME}-md-0
  template:
    metadata:
      labels:
        nodepool: ${CLUSTER_NAME}-md-0
    spec:
      clusterName: ${CLUSTER_NAME}
      version: ${KUBERNETES_VERSION}
      bootstrap:
        configRef:
          apiGroup: bootstrap.cluster.x-k8s.io
          kind: KubeadmConfigTemplate
          name: ${CLUSTER_NAME}-md-0
      infrastructureRef:
        apiGroup: infrastructure.cluster.x-k8s.io
        kind: HetznerMachineTemplate
        name: ${CLUSTER_NAME}-md-0
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta2
kind: HetznerMachineTemplate
metadata:
  name: ${CLUSTER_NAME}-md-0
spec:
  template:
    spec:
      type: ${HCLOUD_WORKER_MACHINE_TYPE}
      fallbackTypes: ${HCLOUD_WORKER_FALLBACK_TYPES:=[]}
      imageName: ubuntu-24.04
      placementGroupName: md-0
---
apiVersion: bootstrap.cluster.x-k8s.io/v1beta2
kind: KubeadmConfigTemplate
metadata:
  name: ${CLUSTER_NAME}-md-0
spec:
  template:
    spec:
      joinConfiguration:
        nodeRegistration:
          kubeletExtraArgs:
            - name: cloud-provider
              value: external
            - name: node-ip
              value: PRIVATE_IP
      # When you change the Kubernetes version, change it here too.
      preKubeadmCommands:
        - /usr/local/sbin/install-node ${KUBERNETES_VERSION} 10.0.0.0/16
      files:
        - path: /usr/local/sbin/install-node
          permissions: "0755"
          content: |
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
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: MachineHealthCheck
metadata:
  name: ${CLUSTER_NAME}-control-plane
spec:
  clusterName: ${CLUSTER_NAME}
  selector:
    matchLabels:
      cluster.x-k8s.io/control-plane: ""
  checks:
    nodeStartupTimeoutSeconds: 900
    unhealthyNodeConditions:
      - type: Ready
        status: Unknown
        timeoutSeconds: 180
      # A Node is not ready until the cluster has a CNI: install one within this time.
      - type: Ready
        status: "False"
        timeoutSeconds: 1800
  remediation:
    templateRef:
      apiVersion: infrastructure.cluster.x-k8s.io/v1beta2
      kind: HetznerRemediationTemplate
      name: ${CLUSTER_NAME}
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: MachineHealthCheck
metadata:
  name: ${CLUSTER_NAME}-md-0
spec:
  clusterName: ${CLUSTER_NAME}
  selector:
    matchLabels:
      nodepool: ${CLUSTER_NAME}-md-0
  checks:
    nodeStartupTimeoutSeconds: 900
    unhealthyNodeConditions:
      - type: Ready
        status: Unknown
        timeoutSeconds: 180
      # A Node is not ready until the cluster has a CNI: install one within this time.
      - type: Ready
        status: "False"
        timeoutSeconds: 1800
  remediation:
    templateRef:
      apiVersion: infrastructure.cluster.x-k8s.io/v1beta2
      kind: HetznerRemediationTemplate
      name: ${CLUSTER_NAME}
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta2
kind: HetznerRemediationTemplate
metadata:
  name: ${CLUSTER_NAME}
spec:
  template:
    spec:
      strategy:
        type: Reboot
        retryLimit: 1
        timeoutSeconds: 180
