# A Cluster of the class in ../../classes/hetzner-kubeadm-v2.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [cluster.yaml]
