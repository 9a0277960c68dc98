apiVersion: bootstrap.cluster.x-k8s.io/v1beta2
kind: KubeadmConfigTemplate
metadata:
  name: hetzner-kubeadm-worker
spec:
  template:
    spec:
      files:
      - content: |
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
        path: /usr/local/sbin/install-node
        permissions: "0755"
      joinConfiguration:
        nodeRegistration:
          kubeletExtraArgs:
          - name: cloud-provider
            value: external
          - name: node-ip
            value: PRIVATE_IP
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: ClusterClass
metadata:
  name: hetzner-kubeadm
spec:
  controlPlane:
    healthCheck:
      checks:
        nodeStartupTimeoutSeconds: 900
        unhealthyNodeConditions:
        - status: Unknown
          timeoutSeconds: 180
          type: Ready
        - status: "False"
          timeoutSeconds: 1800
          type: Ready
      remediation:
        templateRef:
          apiVersion: infrastructure.cluster.x-k8s.io/v1beta2
          kind: HetznerRemediationTemplate
          name: hetzner-kubeadm
    machineInfrastructure:
      templateRef:
        apiVersion: infrastructure.cluster.x-k8s.io/v1beta2
        kind: HetznerMachineTemplate
        name: hetzner-kubeadm-control-plane
    templateRef:
      apiVersion: controlplane.cluster.x-k8s.io/v1beta2
      kind: KubeadmControlPlaneTemplate
      name: hetzner-kubeadm
  infrastructure:
    templateRef:
      apiVersion: infrastructure.cluster.x-k8s.io/v1beta2
      kind: HetznerClusterTemplate
      name: hetzner-kubeadm
  patches:
  - definitions:
    - jsonPatches:
      - op: add
        path: /spec/template/spec/controlPlaneRegions
        valueFrom:
          template: |
            [{{ .region | quote }}]
      - op: add
        path: /spec/template/spec/controlPlaneLoadBalancer/region
        valueFrom:
          variable: region
      - op: add
        path: /spec/template/spec/hcloudNetwork/networkZone
        valueFrom:
          variable: networkZone
      - op: add
        path: /spec/template/spec/hetznerSecretRef/name
        valueFrom:
          variable: secretName
      - op: add
        path: /spec/template/spec/sshKeys
        valueFrom:
          template: |
            hcloud: [{{ range .sshKeyNames }}{ name: {{ quote . }} }, {{ end }}]
      selector:
        apiVersion: infrastructure.cluster.x-k8s.io/v1beta2
        kind: HetznerClusterTemplate
        matchResources:
          infrastructureCluster: true
    name: cluster
  - definitions:
    - jsonPatches:
      - op: remove
        path: /spec/template/spec/hetznerSecretRef
      - op: add
        path: /spec/template/spec/identityRef
        valueFrom:
          template: |
            name: {{ .identityName | quote }}
      selector:
        apiVersion: infrastructure.cluster.x-k8s.io/v1beta2
        kind: HetznerClusterTemplate
        matchResources:
          infrastructureCluster: true
    enabledIf: '{{ if .identityName }}true{{ end }}'
    name: identity
  - definitions:
    - jsonPatches:
      - op: add
        path: /spec/template/spec/type
        valueFrom:
          variable: controlPlaneMachineType
      - op: add
        path: /spec/template/spec/fallbackTypes
        valueFrom:
          variable: controlPlaneFallbackTypes
      - op: add
        path: /spec/template/spec/imageName
        valueFrom:
          variable: imageName
      selector:
        apiVersion: infrastructure.cluster.x-k8s.io/v1beta2
        kind: HetznerMachineTemplate
        matchResources:
          controlPlane: true
    - jsonPatches:
      - op: add
        path: /spec/template/spec/type
        valueFrom:
          variable: workerMachineType
      - op: add
        path: /spec/template/spec/fallbackTypes
        valueFrom:
          variable: workerFallbackTypes
      - op: add
        path: /spec/template/spec/imageName
        valueFrom:
          variable: imageName
      selector:
        apiVersion: infrastructure.cluster.x-k8s.io/v1beta2
        kind: HetznerMachineTemplate
        matchResources:
          machineDeploymentClass:
            names:
            - worker
    name: servers
  - definitions:
    - jsonPatches:
      - op: add
        path: /spec/template/spec/kubeadmConfigSpec/preKubeadmCommands
        valueFrom:
          template: |
            - /usr/local/sbin/install-node {{ .builtin.controlPlane.version }} 10.0.0.0/16
      selector:
        apiVersion: controlplane.cluster.x-k8s.io/v1beta2
        kind: KubeadmControlPlaneTemplate
        matchResources:
          controlPlane: true
    - jsonPatches:
      - op: add
        path: /spec/template/spec/preKubeadmCommands
        valueFrom:
          template: |
            - /usr/local/sbin/install-node {{ .builtin.machineDeployment.version }} 10.0.0.0/16
      selector:
        apiVersion: bootstrap.cluster.x-k8s.io/v1beta2
        kind: KubeadmConfigTemplate
        matchResources:
          machineDeploymentClass:
            names:
            - worker
    name: kubernetes-version
  variables:
  - name: region
    required: true
    schema:
      openAPIV3Schema:
        description: Location of the servers and the load balancer, such as fsn1.
        minLength: 1
        type: string
        x-kubernetes-validations:
        - message: cannot be changed
          rule: self == oldSelf
  - name: networkZone
    required: false
    schema:
      openAPIV3Schema:
        default: eu-central
        description: The network zone that holds the region.
        minLength: 1
        type: string
        x-kubernetes-validations:
        - message: cannot be changed
          rule: self == oldSelf
  - name: sshKeyNames
    required: false
    schema:
      openAPIV3Schema:
        default: []
        description: SSH keys of the project that new servers get.
        items:
          minLength: 1
          type: string
        type: array
  - name: secretName
    required: false
    schema:
      openAPIV3Schema:
        default: hcloud
        description: The Secret that has the API token under the key hcloud.
        minLength: 1
        type: string
  - name: identityName
    required: false
    schema:
      openAPIV3Schema:
        description: A HetznerClusterIdentity to use in place of the Secret.
        minLength: 1
        type: string
  - name: imageName
    required: false
    schema:
      openAPIV3Schema:
        default: ubuntu-24.04
        description: An Ubuntu image, by its name or its label caph-image-name.
        minLength: 1
        type: string
  - name: controlPlaneMachineType
    required: true
    schema:
      openAPIV3Schema:
        description: Server type of the control planes.
        minLength: 1
        type: string
  - name: controlPlaneFallbackTypes
    required: false
    schema:
      openAPIV3Schema:
        default: []
        description: Types to try, in order, when that is sold out.
        items:
          minLength: 1
          type: string
        type: array
  - name: workerMachineType
    required: true
    schema:
      openAPIV3Schema:
        description: Server type of the workers. A MachineDeployment may override
          it.
        minLength: 1
        type: string
  - name: workerFallbackTypes
    required: false
    schema:
      openAPIV3Schema:
        default: []
        description: Types to try, in order, when that is sold out.
        items:
          minLength: 1
          type: string
        type: array
  workers:
    machineDeployments:
    - bootstrap:
        templateRef:
          apiVersion: bootstrap.cluster.x-k8s.io/v1beta2
          kind: KubeadmConfigTemplate
          name: hetzner-kubeadm-worker
      class: worker
      healthCheck:
        checks:
          nodeStartupTimeoutSeconds: 900
          unhealthyNodeConditions:
          - status: Unknown
            timeoutSeconds: 180
            type: Ready
          - status: "False"
            timeoutSeconds: 1800
            type: Ready
        remediation:
          templateRef:
            apiVersion: infrastructure.cluster.x-k8s.io/v1beta2
            kind: HetznerRemediationTemplate
            name: hetzner-kubeadm
      infrastructure:
        templateRef:
          apiVersion: infrastructure.cluster.x-k8s.io/v1beta2
          kind: HetznerMachineTemplate
          name: hetzner-kubeadm-worker
---
apiVersion: controlplane.cluster.x-k8s.io/v1beta2
kind: KubeadmControlPlaneTemplate
metadata:
  name: hetzner-kubeadm
spec:
  template:
    spec:
      kubeadmConfigSpec:
        files:
        - content: |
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
          path: /usr/local/sbin/install-node
          permissions: "0755"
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
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta2
kind: HetznerClusterTemplate
metadata:
  name: hetzner-kubeadm
spec:
  template:
    spec:
      cloudController:
        node:
          enabled: true
        nodeLifecycle:
          enabled: true
        service:
          defaults:
            usePrivateIP: true
          enabled: true
      controlPlaneLoadBalancer: {}
      firewalls:
        controlPlane:
          rules:
          - description: SSH
            port: "22"
            protocol: tcp
            sourceIPs:
            - 0.0.0.0/0
            - ::/0
          - description: Ping and path MTU discovery
            protocol: icmp
            sourceIPs:
            - 0.0.0.0/0
            - ::/0
        workers:
          rules:
          - description: SSH
            port: "22"
            protocol: tcp
            sourceIPs:
            - 0.0.0.0/0
            - ::/0
          - description: Ping and path MTU discovery
            protocol: icmp
            sourceIPs:
            - 0.0.0.0/0
            - ::/0
      hcloudNetwork:
        cidrBlock: 10.0.0.0/16
        enabled: true
        subnetCidrBlock: 10.0.0.0/24
      hcloudPlacementGroups:
      - name: control-plane
      - name: md-0
      hetznerSecretRef:
        key:
          hcloudToken: hcloud
        name: hcloud
      skipCreatingHetznerSecretInWorkloadCluster: true
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta2
kind: HetznerMachineTemplate
metadata:
  name: hetzner-kubeadm-control-plane
spec:
  template:
    spec:
      imageName: ubuntu-24.04
      placementGroupName: control-plane
      type: set-by-the-class
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta2
kind: HetznerMachineTemplate
metadata:
  name: hetzner-kubeadm-worker
spec:
  template:
    spec:
      imageName: ubuntu-24.04
      placementGroupName: md-0
      type: set-by-the-class
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta2
kind: HetznerRemediationTemplate
metadata:
  name: hetzner-kubeadm
spec:
  template:
    spec:
      strategy:
        retryLimit: 1
        timeoutSeconds: 180
        type: Reboot
