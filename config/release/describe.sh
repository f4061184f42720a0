#!/usr/bin/env bash
# Writes an SBOM for each archive in a folder, a krew manifest for them, and the checksums: describe.sh FOLDER VERSION URL
set -euo pipefail
folder=$1 version=$2 url=${3%/}
tools=$(realpath "$(dirname "$0")/../../.tools")
[[ $url == http*://* ]] || { echo "Set URL to the project's page, as in URL=https://github.com/OWNER/unmoor" >&2 && exit 2; }
compgen -G "$folder/unmoor-$version-*.tar.gz" >/dev/null ||
  { echo "$folder has no archive of version $version. Run, for example, make archive-linux-amd64" >&2 && exit 2; }
cd "$folder"

cat >unmoor.yaml <<END
apiVersion: krew.googlecontainertools.github.com/v1alpha2
kind: Plugin
metadata:
  name: unmoor
spec:
  version: v$version
  homepage: $url
  shortDescription: Remove a fleet's addons and clusters safely
  description: |
    Plans, runs and explains the removal of addons and clusters that the unmoor
    controller manages. Its drain command needs no controller, and frees any
    cluster's load balancers and volumes before the cluster is destroyed.
  platforms:
END
for archive in "unmoor-$version"-*.tar.gz; do
  name=${archive%.tar.gz}
  platform=${name#"unmoor-$version-"}
  SYFT_CHECK_FOR_APP_UPDATE=false "$tools/release/bin/syft" scan --quiet "file:$archive" \
    --override-default-catalogers cargo-auditable-binary-cataloger \
    --source-name unmoor --source-version "$version" --output "spdx-json=$name.spdx.json"
  cat >>unmoor.yaml <<END
    - selector:
        matchLabels: {os: ${platform%-*}, arch: ${platform#*-}}
      uri: $url/releases/download/v$version/$archive
      sha256: "$(sha256sum "$archive" | cut -d ' ' -f 1)"
      bin: unmoor
END
done
sha256sum "unmoor-$version"-* unmoor.yaml >checksums.txt
