#!/usr/bin/env bash
# Pushes the image for amd64 and arm64, and then a chart whose default image is that one: publish.sh FOLDER VERSION REGISTRY
# The image has the very binaries of the folder's archives.
set -euo pipefail
# A registry refuses capitals, which the name of a GitHub account may have.
folder=$1 version=$2 registry=${3,,}
checkout=$(realpath "$(dirname "$0")/../..")
PATH=$checkout/.tools/bin:$PATH
[[ -n $registry ]] || { echo "Set REGISTRY to where the release goes, as in REGISTRY=registry.example.org/team" >&2 && exit 2; }
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
image=${registry%/}/unmoor

for architecture in amd64 arm64; do
  archive=$folder/unmoor-$version-linux-$architecture.tar.gz
  [[ -f $archive ]] || { echo "$archive is missing. Run make archive-linux-$architecture" >&2 && exit 2; }
  tar --extract --file "$archive" --directory "$work" unmoor
  "$checkout/config/image/assemble.sh" "$work/unmoor" $architecture "$version" "$work/$architecture"
done
cp -R "$checkout/charts/unmoor" "$work/chart"
sed -i "s|^  repository: \"\"$|  repository: \"$image\"|" "$work/chart/values.yaml"
helm package "$work/chart" --destination "$work" >/dev/null

manifests=()
for architecture in amd64 arm64; do
  manifests+=(--manifest "$(crane push "$work/$architecture" "$image:$version-$architecture")")
done
crane index append "${manifests[@]}" --tag "$image:$version"
# crane speaks plain HTTP to a registry on this machine by itself, and Helm has to be told.
[[ $registry != 127.0.0.1:* && $registry != localhost:* ]] || plain=--plain-http
helm push "$work/unmoor-$version.tgz" "oci://${registry%/}/charts" ${plain:+"$plain"}
