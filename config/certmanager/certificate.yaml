apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: selfsigned-issuer
  namespace: system
spec:
  selfSigned: {}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: serving-cert
  namespace: system
spec:
  # config/default fills in the Service's name and namespace.
  dnsNames:
    - SERVICE.NAMESPACE.svc
    - SERVICE.NAMESPACE.svc.cluster.local
  issuerRef:
    kind: Issuer
    name: selfsigned-issuer
  secretName: caphz-webhook-service-cert
  subject:
    organizations:
      - caphz
