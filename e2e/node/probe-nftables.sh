#!/bin/sh
# Fails in one line if the kernel lacks what kube-proxy needs. It runs under confine.sh, beside the unpacked packages.
libraries=$PWD/debian/usr/lib/$(uname -m)-linux-gnu:$PWD/debian/lib/$(uname -m)-linux-gnu
rules='add table ip probe; add chain ip probe out { type nat hook output priority 0; };
  add rule ip probe out ct state new numgen random mod 2 0 dnat to 127.0.0.2'
cause=$(LD_LIBRARY_PATH=$libraries debian/usr/sbin/nft "$rules" 2>&1) ||
  { echo "This machine cannot host a node: nftables cannot translate addresses ($(echo "$cause" | head -n 1))" >&2 && exit 1; }
