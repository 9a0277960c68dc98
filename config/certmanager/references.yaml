# Lets the Certificate follow the Issuer's final name.
nameReference:
  - group: cert-manager.io
    kind: Issuer
    fieldSpecs:
      - group: cert-manager.io
        kind: Certificate
        path: spec/issuerRef/name
