#!/usr/bin/env bash
# Installs the Debian package of each program that is not on PATH, and starts none of their services.
# Usage: install-debian-programs.sh PROGRAM:PACKAGE...
set -euo pipefail
missing=() as_root=() policy=/usr/sbin/policy-rc.d
for entry in "$@"; do
  command -v "${entry%%:*}" >/dev/null || missing+=("${entry##*:}")
done
((${#missing[@]})) || exit 0
if ! command -v apt-get >/dev/null; then
  echo "Install these and run again: ${missing[*]}" >&2
  exit 1
fi
((EUID == 0)) || as_root=(sudo)
echo "== Installing ${missing[*]}"

# While this policy answers 101, no package starts a service. The machine's own policy is put back afterwards.
if [[ -e $policy && ! -e $policy.before-caphz ]]; then "${as_root[@]}" mv "$policy" "$policy.before-caphz"; fi
trap '"${as_root[@]}" rm -f "$policy"; [[ ! -e $policy.before-caphz ]] || "${as_root[@]}" mv "$policy.before-caphz" "$policy"' EXIT
printf '#!/bin/sh\nexit 101\n' | "${as_root[@]}" install -m 755 /dev/stdin "$policy"
"${as_root[@]}" apt-get update -qq
"${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
  apt-get install -y -qq --no-install-recommends -o DPkg::Lock::Timeout=300 "${missing[@]}"
