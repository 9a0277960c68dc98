apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: kube-system
labels:
  - pairs:
      app.kubernetes.io/name: caphz-cloud-controller-manager
    includeSelectors: true
resources:
  - rbac.yaml
  - deployment.yaml
