#!/bin/bash
# Sends outbound traffic to the private network's gateway, whose own route leads to the NAT gateway.
# It keeps looking, because the interface may come up late and a DHCP client may drop the route.
# Usage: keep-default-route PRIVATE_NETWORK
set -uo pipefail
while true; do
  if [[ -z $(ip -4 route show default) ]]; then
    gateway=$(ip -4 route show exact "$1" | grep -m 1 -oP 'via \K[0-9.]+') && ip route add default via "$gateway"
  fi
  sleep 5
done
