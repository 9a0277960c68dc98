apiVersion: cluster.x-k8s.io/v1beta2
kind: MachinePool
metadata:
  name: ${CLUSTER_NAME}-mp-0
spec:
  clusterName: ${CLUSTER_NAME}
  replicas: ${WORKER_MACHINE_COUNT}
  template:
    metadata:
      labels:
        nodepool: ${CLUSTER_NAME}-mp-0
    spec:
      clusterName: ${CLUSTER_NAME}
      version: ${KUBERNETES_VERSION}
      bootstrap:
        configRef:
          apiGroup: bootstrap.cluster.x-k8s.io
          kind: KubeadmConfig
          name: ${CLUSTER_NAME}-mp-0
      infrastructureRef:
        apiGroup: infrastructure.cluster.x-k8s.io
        kind: HetznerMachinePool
        name: ${CLUSTER_NAME}-mp-0
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta2
kind: HetznerMachinePool
metadata:
  name: ${CLUSTER_NAME}-mp-0
spec:
  strategy:
    maxSurge: 25%
    maxUnavailable: 0
  template:
    spec:
      type: ${HCLOUD_WORKER_MACHINE_TYPE}
      fallbackTypes: ${HCLOUD_WORKER_FALLBACK_TYPES:=[cpx32]}
      imageName: ubuntu-24.04
      placementGroupName: mp-0
---
apiVersion: bootstrap.cluster.x-k8s.io/v1beta2
kind: KubeadmConfig
metadata:
  name: ${CLUSTER_NAME}-mp-0
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: MachineHealthCheck
metadata:
  name: ${CLUSTER_NAME}-mp-0
spec:
  clusterName: ${CLUSTER_NAME}
  selector:
    matchLabels:
      nodepool: ${CLUSTER_NAME}-mp-0
