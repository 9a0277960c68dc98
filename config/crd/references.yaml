# Lets the conversion webhook follow the Service's final name and namespace.
nameReference:
  - kind: Service
    version: v1
    fieldSpecs:
      - group: apiextensions.k8s.io
        kind: CustomResourceDefinition
        path: spec/conversion/webhook/clientConfig/service/name
namespace:
  - group: apiextensions.k8s.io
    kind: CustomResourceDefinition
    path: spec/conversion/webhook/clientConfig/service/namespace
    create: false
