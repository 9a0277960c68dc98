# What the cluster autoscaler needs beyond its own chart's rules in order to scale from zero. Nothing is bound to it:
# docs/capacity.md shows the binding.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: cluster-autoscaler-role
rules:
  - apiGroups: [infrastructure.cluster.x-k8s.io]
    resources: [hcloudmachinetemplates, hetznermachinepools, hetznermachinetemplates]
    verbs: [get, list, watch]
