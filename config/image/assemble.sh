#!/usr/bin/env bash
# Assembles the image of the Dockerfile with no Docker engine: assemble.sh BINARY ARCHITECTURE VERSION FOLDER
# The folder becomes an OCI layout.
set -euo pipefail
binary=$1 architecture=$2 version=$3 folder=$4
tools=$(realpath "$(dirname "$0")/../../.tools")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

install -D -m 755 "$binary" "$work/root/unmoor"
install -D -m 644 "$tools/ssl/cacert.pem" "$work/root/etc/ssl/certs/ca-certificates.crt"
tar --create --sort=name --mtime=@0 --owner=0 --group=0 --numeric-owner --mode=go=rX --directory "$work/root" etc unmoor >"$work/layer"

blobs=$work/image/blobs/sha256
mkdir -p "$blobs"
digest() { sha256sum "$1" | cut -d ' ' -f 1; }
# Stores standard input, and prints its descriptor.
store() {
  cat >"$work/blob"
  printf '"mediaType":"application/vnd.oci.image.%s","digest":"sha256:%s","size":%s' \
    "$1" "$(digest "$work/blob")" "$(wc -c <"$work/blob")"
  mv "$work/blob" "$blobs/$(digest "$work/blob")"
}

layer=$(gzip --no-name <"$work/layer" | store layer.v1.tar+gzip)
config=$(store config.v1+json <<END
{"architecture":"$architecture","os":"linux","config":{"User":"65532:65532","Entrypoint":["/unmoor"]},
 "rootfs":{"type":"layers","diff_ids":["sha256:$(digest "$work/layer")"]}}
END
)
manifest=$(store manifest.v1+json <<END
{"schemaVersion":2,"mediaType":"application/vnd.oci.image.manifest.v1+json","config":{$config},"layers":[{$layer}]}
END
)
echo '{"imageLayoutVersion":"1.0.0"}' >"$work/image/oci-layout"
cat >"$work/image/index.json" <<END
{"schemaVersion":2,"manifests":[{$manifest,"annotations":{"org.opencontainers.image.ref.name":"$version"}}]}
END
rm -rf "$folder"
mv "$work/image" "$folder"
