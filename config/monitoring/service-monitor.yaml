apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: metrics
spec:
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels:
      app.kubernetes.io/name: caphz
      app.kubernetes.io/component: metrics
  endpoints:
    - port: metrics
      interval: 30s
      # Keeps the namespace label as the cluster's, rather than the manager's.
      honorLabels: true
