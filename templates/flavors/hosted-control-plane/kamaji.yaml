apiVersion: controlplane.cluster.x-k8s.io/v1alpha2
kind: KamajiControlPlane
metadata:
  name: ${CLUSTER_NAME}-control-plane
spec:
  replicas: ${CONTROL_PLANE_MACHINE_COUNT}
  version: ${KUBERNETES_VERSION}
  dataStoreName: ${KAMAJI_DATASTORE:=default}
  addons:
    coreDNS: {}
    kubeProxy: {}
    # The API server is outside the private network, so it reaches kubelets and Pods through a tunnel.
    konnectivity: {}
  kubelet:
    cgroupfs: systemd
    preferredAddressTypes: [InternalIP]
  network:
    serviceType: LoadBalancer
    serviceAnnotations:
      load-balancer.hetzner.cloud/location: ${HCLOUD_REGION}
