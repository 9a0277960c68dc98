# Nodes without public addresses, in a network of the user's that routes to a NAT gateway.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../default]
configMapGenerator:
  - name: keep-default-route
    files: [script=keep-default-route.sh]
    options: { annotations: { config.kubernetes.io/local-config: "true" } }
patches:
  - { target: { kind: SharedSettings }, path: nat-client.yaml }
  - target: { kind: HetznerCluster }
    patch: |
      - op: add
        path: /spec/hcloudNetwork/existing
        value:
          name: ${HCLOUD_NETWORK_NAME}
      - op: replace
        path: /spec/hcloudNetwork/cidrBlock
        value: ${HCLOUD_NETWORK_CIDR:=10.0.0.0/16}
      - op: replace
        path: /spec/hcloudNetwork/subnetCidrBlock
        value: ${HCLOUD_SUBNET_CIDR:=10.0.0.0/24}
      - op: add
        path: /spec/controlPlaneLoadBalancer/addressType
        value: ${HCLOUD_CONTROL_PLANE_ADDRESS_TYPE:=IPv4}
      - op: remove
        path: /spec/firewalls
  - target: { kind: HetznerMachineTemplate }
    patch: |
      - op: add
        path: /spec/template/spec/publicNetwork
        value: { enableIPv4: false, enableIPv6: false }
replacements:
  - source: { kind: ConfigMap, name: keep-default-route, fieldPath: data.script }
    targets:
      - { select: { kind: SharedSettings }, fieldPaths: [files.1.content] }
transformers: [../../shared-settings]
