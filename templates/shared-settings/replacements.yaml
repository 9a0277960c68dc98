apiVersion: builtin
kind: ReplacementTransformer
metadata:
  name: shared-settings
replacements:
  - source: { kind: SharedSettings, fieldPath: nodeRegistration }
    targets:
      - select: { kind: KubeadmControlPlane }
        fieldPaths:
          - spec.kubeadmConfigSpec.initConfiguration.nodeRegistration
          - spec.kubeadmConfigSpec.joinConfiguration.nodeRegistration
        options: { create: true }
      - select: { kind: KubeadmConfigTemplate }
        fieldPaths: [spec.template.spec.joinConfiguration.nodeRegistration]
        options: { create: true }
      - select: { kind: KubeadmConfig }
        fieldPaths: [spec.joinConfiguration.nodeRegistration]
        options: { create: true }
  - source: { kind: SharedSettings, fieldPath: preKubeadmCommands }
    targets:
      - { select: { kind: KubeadmControlPlane }, fieldPaths: [spec.kubeadmConfigSpec.preKubeadmCommands], options: { create: true } }
      - { select: { kind: KubeadmConfigTemplate }, fieldPaths: [spec.template.spec.preKubeadmCommands], options: { create: true } }
      - { select: { kind: KubeadmConfig }, fieldPaths: [spec.preKubeadmCommands], options: { create: true } }
  - source: { kind: SharedSettings, fieldPath: files }
    targets:
      - { select: { kind: KubeadmControlPlane }, fieldPaths: [spec.kubeadmConfigSpec.files], options: { create: true } }
      - { select: { kind: KubeadmConfigTemplate }, fieldPaths: [spec.template.spec.files], options: { create: true } }
      - { select: { kind: KubeadmConfig }, fieldPaths: [spec.files], options: { create: true } }
  - source: { kind: SharedSettings, fieldPath: checks }
    targets:
      - { select: { kind: MachineHealthCheck }, fieldPaths: [spec.checks], options: { create: true } }
  - source: { kind: SharedSettings, fieldPath: remediation }
    targets:
      - { select: { kind: MachineHealthCheck }, fieldPaths: [spec.remediation], options: { create: true } }
