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
    # A server sends only this range into the network. It holds the Pod range, so that cloudController.route works.
    cidrBlock: ${HCLOUD_NETWORK_CIDR:=10.0.0.0/8}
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
    csrApproval:
      enabled: true
    service:
      enabled: true
      # The firewall closes the node ports on the public addresses.
      defaults:
        usePrivateIP: true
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
