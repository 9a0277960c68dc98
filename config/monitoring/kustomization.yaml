# Optional, and applied beside the provider: it needs the Prometheus Operator's CRDs. See docs/monitoring.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: caphz-system
namePrefix: caphz-
labels:
  - pairs:
      app.kubernetes.io/name: caphz
resources:
  - service.yaml
  - service-monitor.yaml
  - alerts.yaml
configMapGenerator:
  - name: dashboard
    files: [caphz.json=dashboard.json]
    options:
      disableNameSuffixHash: true
      labels:
        grafana_dashboard: "1"
