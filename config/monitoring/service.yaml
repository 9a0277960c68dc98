apiVersion: v1
kind: Service
metadata:
  name: metrics
  labels:
    app.kubernetes.io/component: metrics
spec:
  clusterIP: None
  selector:
    app.kubernetes.io/name: caphz
    control-plane: controller-manager
  ports:
    - name: metrics
      port: 8080
      targetPort: metrics
