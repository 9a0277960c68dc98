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
    clusterConfiguration:
      apiServer:
        extraArgs:
          # Without this, the API server accepts any certificate from a kubelet.
          - name: kubelet-certificate-authority
            value: /etc/kubernetes/pki/ca.crt
    # install-node replaces PRIVATE_IP with the server's address.
    initConfiguration:
      localAPIEndpoint:
        advertiseAddress: PRIVATE_IP
    joinConfiguration:
      controlPlane:
        localAPIEndpoint:
          advertiseAddress: PRIVATE_IP
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta2
kind: HetznerMachineTemplate
metadata:
  name: ${CLUSTER_NAME}-control-plane
spec:
  template:
    spec:
      type: ${HCLOUD_CONTROL_PLANE_MACHINE_TYPE}
      fallbackTypes: ${HCLOUD_CONTROL_PLANE_FALLBACK_TYPES:=[cpx32]}
      imageName: ubuntu-24.04
      placementGroupName: control-plane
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
