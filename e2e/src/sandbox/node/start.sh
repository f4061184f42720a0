#!/usr/bin/env bash
# Gives a node folders and a name of its own, and becomes its containerd: start.sh NAME
set -euo pipefail
hostname "$1"
# The Pods' logs stay with the sandbox's other logs.
mkdir -p "$1/log" && mount --bind "$1/log" /var/log
mkdir -p /run/containerd /run/netns
for folder in /var/lib /run/containerd /run/netns; do mount -t tmpfs tmpfs "$folder"; done
mkdir /var/lib/kubelet && mount --bind /var/lib/kubelet /var/lib/kubelet && mount --make-shared /var/lib/kubelet
ip link set lo up
echo 1 >/proc/sys/net/ipv4/ip_forward
exec containerd --config "$1/containerd.toml"
