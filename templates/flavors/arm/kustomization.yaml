# The default flavor with Arm workers.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../default]
patches:
  - target: { kind: HetznerMachineTemplate, name: .*-md-0 }
    patch: |
      - op: replace
        path: /spec/template/spec/type
        value: ${HCLOUD_ARM_MACHINE_TYPE:=cax21}
      - op: replace
        path: /spec/template/spec/fallbackTypes
        value: ${HCLOUD_ARM_FALLBACK_TYPES:=[]}
