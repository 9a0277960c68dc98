# Talos from a snapshot, with Sidero's bootstrap and control-plane providers in place of kubeadm's.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../default, talos.yaml]
patches:
  - target: { kind: KubeadmControlPlane|KubeadmConfigTemplate }
    patch: "{ $patch: delete, kind: any, metadata: { name: any } }"
  - target: { kind: Cluster }
    patch: |
      - { op: replace, path: /spec/controlPlaneRef/kind, value: TalosControlPlane }
  - target: { kind: MachineDeployment }
    patch: |
      - { op: replace, path: /spec/template/spec/bootstrap/configRef/kind, value: TalosConfigTemplate }
  - target: { kind: HetznerMachineTemplate }
    patch: |
      - op: replace
        path: /spec/template/spec/imageName
        value: ${TALOS_IMAGE_NAME}
  # Talos has no SSH. Its control-plane provider calls each control plane's own API, which forwards to the workers.
  - target: { kind: HetznerCluster }
    patch: |
      - { op: replace, path: /spec/firewalls/controlPlane/rules/0/description, value: Talos API }
      - { op: replace, path: /spec/firewalls/controlPlane/rules/0/port, value: "50000" }
      - { op: remove, path: /spec/firewalls/workers/rules/0 }
      # talos.yaml repeats this range.
      - { op: replace, path: /spec/hcloudNetwork/cidrBlock, value: 10.0.0.0/16 }
      - op: add
        path: /spec/controlPlaneLoadBalancer/extraServices
        value: [{ protocol: tcp, listenPort: 50000, destinationPort: 50000 }]
replacements:
  - source: { kind: TalosControlPlane, fieldPath: spec.controlPlaneConfig.controlplane.strategicPatches.0 }
    targets:
      - { select: { kind: TalosConfigTemplate }, fieldPaths: [spec.template.spec.strategicPatches.0] }
