#!/usr/bin/env bash
# Runs a command in new user, mount, network, PID, UTS and IPC namespaces: confine.sh COMMAND...
#
# Root inside is an unprivileged id outside, so a kubelet can change none of the machine's settings or files. The
# command gets its files as a tar archive on standard input, which is unpacked in memory at /run/files. The network has
# no interface that leads out. Every process and mount ends with the command, or with this script.
set -euo pipefail

if [[ ${1:-} == --inside ]]; then
  for folder in /run /tmp /var/tmp /dev/shm /var/lib /var/log /etc/ssl/certs; do mount -t tmpfs -o mode=755 tmpfs "$folder"; done
  # The machine's resolv.conf may be a link into /run, which is now empty.
  resolver=$(realpath --canonicalize-missing /etc/resolv.conf)
  if [[ $resolver == /run/* ]]; then install -D /dev/null "$resolver"; else touch /run/resolv.conf && mount --bind /run/resolv.conf "$resolver"; fi
  ip link set lo up
  mkdir /run/files && cd /run/files && tar --extract --no-same-owner
  # This shell stays as the first process, which has to reap the containers' orphans.
  "${@:2}" </dev/null
  exit
fi

refuse() { echo "This machine cannot host a node: $1" >&2 && exit 1; }
[[ $(uname -s) == Linux ]] || refuse "it needs Linux"
for program in unshare nsenter setpriv ip; do
  command -v $program >/dev/null || refuse "$program is missing. Install util-linux and iproute2"
done
cause=$(unshare --user --map-root-user --mount --net --pid --fork --mount-proc ip link add type veth 2>&1) ||
  refuse "the kernel refuses a user namespace with its own mounts and veth devices (${cause//$'\n'/ })"

# This process keeps the user namespace open while its ids are mapped. It ends when this script does.
coproc holder { exec unshare --user sh -c 'echo && read -r _'; }
read -r _ <&"${holder[0]}"
# shellcheck disable=SC2154 # coproc sets it.
pid=$holder_PID
for kind in uid gid; do
  if [[ $EUID == 0 ]]; then
    # No account or container manager uses this range.
    echo "0 1900000000 65536" >"/proc/$pid/${kind}_map"
  else
    first=$(awk -F : -v user="$(id -un)" '$1 == user && $3 >= 65536 { print $2; exit }' "/etc/sub$kind" 2>/dev/null) || true
    [[ -n $first ]] || refuse "/etc/sub$kind gives $(id -un) no range of 65536 ids. Add one with usermod --add-sub${kind}s"
    cause=$("new${kind}map" "$pid" 0 "$first" 65536 2>&1) || refuse "new${kind}map, from the package uidmap, failed (${cause//$'\n'/ })"
  fi
done

# The mapped root may be unable to read this file, so it gets the text.
script=$(<"$0")
cd /
nsenter --user --target "$pid" setpriv --pdeathsig KILL \
  unshare --mount --net --pid --uts --ipc --fork --kill-child --mount-proc bash -c "$script" confine --inside "$@"
