#!/bin/bash
# Sends outbound traffic to the private network's gateway, whose own route leads to the NAT gateway.
# It keeps looking, because the interface may come up late and a DHCP client may drop the route.
set -uo pipefail
# The route to the network: a private range, through an Ethernet interface and not a CNI's tunnel.
network_route='^(10|172|192)\.\S+ via \K[0-9.]+(?= dev e(n|th))'
while true; do
  if [[ -z $(ip -4 route show default) ]]; then
    gateway=$(ip -4 route show | grep -oP "$network_route" | sed -n 1p) && ip route add default via "$gateway"
  fi
  sleep 5
done
