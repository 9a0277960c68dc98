apiVersion: cluster.x-k8s.io/v1beta2
kind: Cluster
metadata:
  name: ${CLUSTER_NAME}
spec:
  clusterNetwork:
    pods:
      cidrBlocks: [10.244.0.0/16]
  topology:
    classRef:
      name: hetzner-kubeadm-v2
    version: ${KUBERNETES_VERSION}
    controlPlane:
      replicas: ${CONTROL_PLANE_MACHINE_COUNT}
    workers:
      machineDeployments:
        - class: worker
          name: md-0
          replicas: ${WORKER_MACHINE_COUNT}
    variables:
      - name: region
        value: ${HCLOUD_REGION}
      - name: networkZone
        value: ${HCLOUD_NETWORK_ZONE:=eu-central}
      - name: verifyKubeletCertificates
        value: true
      - name: sshKeyNames
        value:
          - ${SSH_KEY_NAME}
      - name: controlPlaneMachineType
        value: ${HCLOUD_CONTROL_PLANE_MACHINE_TYPE}
      - name: controlPlaneFallbackTypes
        value: ${HCLOUD_CONTROL_PLANE_FALLBACK_TYPES:=[cpx32]}
      - name: workerMachineType
        value: ${HCLOUD_WORKER_MACHINE_TYPE}
      - name: workerFallbackTypes
        value: ${HCLOUD_WORKER_FALLBACK_TYPES:=[cpx32]}
