apiVersion: controlplane.cluster.x-k8s.io/v1alpha3
kind: TalosControlPlane
metadata:
  name: ${CLUSTER_NAME}-control-plane
spec:
  replicas: ${CONTROL_PLANE_MACHINE_COUNT}
  version: ${KUBERNETES_VERSION}
  infrastructureTemplate:
    apiVersion: infrastructure.cluster.x-k8s.io/v1beta2
    kind: HetznerMachineTemplate
    name: ${CLUSTER_NAME}-control-plane
    namespace: ${NAMESPACE}
  controlPlaneConfig:
    controlplane:
      generateType: controlplane
      talosVersion: ${TALOS_VERSION}
      # The firewall closes the public interface, so the kubelet, etcd and Flannel use the private one.
      strategicPatches:
        - |
          machine:
            kubelet:
              extraArgs:
                rotate-server-certificates: "true"
              nodeIP:
                validSubnets: [10.0.0.0/16]
          cluster:
            externalCloudProvider:
              enabled: true
        - |
          cluster:
            etcd:
              advertisedSubnets: [10.0.0.0/16]
            network:
              cni:
                name: flannel
                flannel:
                  extraArgs: [--iface-can-reach=10.0.0.1]
---
apiVersion: bootstrap.cluster.x-k8s.io/v1alpha3
kind: TalosConfigTemplate
metadata:
  name: ${CLUSTER_NAME}-md-0
spec:
  template:
    spec:
      generateType: worker
      talosVersion: ${TALOS_VERSION}
      strategicPatches: [the first patch of the control plane]
