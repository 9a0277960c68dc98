# The default flavor with a MachinePool in place of the MachineDeployment.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../default, pool.yaml]
patches:
  - target: { name: .*-md-0 }
    patch: "{ $patch: delete, kind: any, metadata: { name: any } }"
  - target: { kind: HetznerCluster }
    patch: |
      - { op: replace, path: /spec/hcloudPlacementGroups/1/name, value: mp-0 }
transformers: [../../shared-settings]
