# What control planes and workers have in common. ../../shared-settings copies it to each, and it is not rendered itself.
apiVersion: caphz.cluster.x-k8s.io/v1
kind: SharedSettings
metadata:
  name: settings
  annotations:
    config.kubernetes.io/local-config: "true"
nodeRegistration:
  kubeletExtraArgs:
    - name: cloud-provider
      value: external
    - name: node-ip
      value: PRIVATE_IP
    # The kubelet asks the cluster for its serving certificate, and caphz approves the request.
    - name: rotate-server-certificates
      value: "true"
# cloud-init joins these commands and kubeadm's into one script, which goes on after a failure unless told to exit.
preKubeadmCommands:
  - /usr/local/sbin/install-node ${KUBERNETES_VERSION} || exit 1
files:
  - path: /usr/local/sbin/install-node
    permissions: "0755"
    content: install-node.sh
checks:
  nodeStartupTimeoutSeconds: 900
  unhealthyNodeConditions:
    - type: Ready
      status: Unknown
      timeoutSeconds: 180
    # A Node is not ready until the cluster has a CNI: install one within this time.
    - type: Ready
      status: "False"
      timeoutSeconds: 1800
remediation:
  templateRef:
    apiVersion: infrastructure.cluster.x-k8s.io/v1beta2
    kind: HetznerRemediationTemplate
    name: ${CLUSTER_NAME}
