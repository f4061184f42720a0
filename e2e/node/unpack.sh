#!/usr/bin/env bash
# Unpacks the programs that conda-forge lacks from this system's own packages, and installs nothing: unpack.sh FOLDER
set -euo pipefail
folder=$(realpath --canonicalize-missing "$1")
command -v apt-get >/dev/null || { echo "A node needs Debian or Ubuntu, whose packages supply containerd, runc and nft" >&2 && exit 1; }
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

mkdir -p lists/partial "$folder"
apt=(apt-get -qq -o "Dir::State::Lists=$work/lists" -o "Dir::Cache=$work" -o "APT::Sandbox::User=$(id -un)")
"${apt[@]}" update
"${apt[@]}" download containerd runc libseccomp2 nftables libnftables1 libnftnl11 libmnl0 libxtables12 \
  libjansson4 libedit2 libbsd0
for package in *.deb; do dpkg-deb --extract "$package" "$folder"; done
