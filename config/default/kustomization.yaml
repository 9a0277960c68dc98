apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: caphz-system
namePrefix: caphz-
labels:
  - pairs:
      cluster.x-k8s.io/provider: infrastructure-hetzner
    includeTemplates: true
resources:
  - ../crd
  - ../rbac
  - ../manager
  - ../webhook
  - ../certmanager
replacements:
  # The certificate is for the Service's final name.
  - source: { kind: Service, name: webhook-service, fieldPath: metadata.name }
    targets:
      - select: { kind: Certificate }
        fieldPaths: [spec.dnsNames.0, spec.dnsNames.1]
        options: { delimiter: ".", index: 0 }
  - source: { kind: Service, name: webhook-service, fieldPath: metadata.namespace }
    targets:
      - select: { kind: Certificate }
        fieldPaths: [spec.dnsNames.0, spec.dnsNames.1]
        options: { delimiter: ".", index: 1 }
  # cert-manager injects its CA wherever the API server calls that Service.
  - source: { kind: Certificate, fieldPath: metadata.namespace }
    targets:
      - select: { kind: CustomResourceDefinition }
        fieldPaths: ["metadata.annotations.[cert-manager.io/inject-ca-from]"]
        options: { delimiter: /, index: 0, create: true }
      - select: { group: admissionregistration.k8s.io }
        fieldPaths: ["metadata.annotations.[cert-manager.io/inject-ca-from]"]
        options: { delimiter: /, index: 0, create: true }
  - source: { kind: Certificate, fieldPath: metadata.name }
    targets:
      - select: { kind: CustomResourceDefinition }
        fieldPaths: ["metadata.annotations.[cert-manager.io/inject-ca-from]"]
        options: { delimiter: /, index: 1, create: true }
      - select: { group: admissionregistration.k8s.io }
        fieldPaths: ["metadata.annotations.[cert-manager.io/inject-ca-from]"]
        options: { delimiter: /, index: 1, create: true }
