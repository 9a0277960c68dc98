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
  - ../policy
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
      - select: { kind: .*WebhookConfiguration }
        fieldPaths: ["metadata.annotations.[cert-manager.io/inject-ca-from]"]
        options: { delimiter: /, index: 0, create: true }
  - source: { kind: Certificate, fieldPath: metadata.name }
    targets:
      - select: { kind: CustomResourceDefinition }
        fieldPaths: ["metadata.annotations.[cert-manager.io/inject-ca-from]"]
        options: { delimiter: /, index: 1, create: true }
      - select: { kind: .*WebhookConfiguration }
        fieldPaths: ["metadata.annotations.[cert-manager.io/inject-ca-from]"]
        options: { delimiter: /, index: 1, create: true }
# kustomize does not know that these two kinds have no namespace.
transformers:
  - |
    apiVersion: builtin
    kind: PatchTransformer
    metadata: { name: cluster-scoped-policy }
    target: { kind: ValidatingAdmissionPolicy.* }
    patch: '[{ "op": "remove", "path": "/metadata/namespace" }]'
