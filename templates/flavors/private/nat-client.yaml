- op: add
  path: /preKubeadmCommands/0
  value: systemctl enable --now keep-default-route.service || exit 1
# An image without systemd-resolved has resolvers of its own, so this one may fail.
- op: add
  path: /preKubeadmCommands/1
  value: systemctl restart systemd-resolved.service
- op: add
  path: /files/-
  value:
    path: /usr/local/sbin/keep-default-route
    permissions: "0755"
    content: keep-default-route.sh
- op: add
  path: /files/-
  value:
    path: /etc/systemd/system/keep-default-route.service
    permissions: "0644"
    content: |
      [Unit]
      Description=Default route through the private network
      After=network.target

      [Service]
      ExecStart=/usr/local/sbin/keep-default-route
      Restart=always

      [Install]
      WantedBy=multi-user.target
# Without a public interface, nothing tells the server of Hetzner's resolvers.
- op: add
  path: /files/-
  value:
    path: /etc/systemd/resolved.conf.d/hetzner.conf
    permissions: "0644"
    content: |
      [Resolve]
      DNS=185.12.64.1 185.12.64.2
