# A kubeadm cluster on stock Ubuntu, with a private network and the cloud controller that caphz hosts.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [cluster.yaml, control-plane.yaml, workers.yaml, settings.yaml]
configMapGenerator:
  - name: install-node
    files: [script=install-node.sh]
    options: { annotations: { config.kubernetes.io/local-config: "true" } }
replacements:
  - source: { kind: ConfigMap, name: install-node, fieldPath: data.script }
    targets:
      - { select: { kind: SharedSettings }, fieldPaths: [files.0.content] }
transformers: [../../shared-settings]
