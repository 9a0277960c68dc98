# Workers at Hetzner. Kamaji runs the control plane in the management cluster, and writes the endpoint.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../default, kamaji.yaml]
patches:
  - target: { kind: KubeadmControlPlane|HetznerMachineTemplate|MachineHealthCheck, name: .*-control-plane }
    patch: "{ $patch: delete, kind: any, metadata: { name: any } }"
  - target: { kind: Cluster }
    patch: |
      - { op: replace, path: /spec/controlPlaneRef/kind, value: KamajiControlPlane }
  - target: { kind: HetznerCluster }
    patch: |
      - op: add
        path: /metadata/annotations/capi.syself.com~1allow-empty-control-plane-address
        value: "true"
      - { op: remove, path: /spec/controlPlaneLoadBalancer }
      - { op: remove, path: /spec/firewalls/controlPlane }
      - { op: remove, path: /spec/hcloudPlacementGroups/0 }
