#!/usr/bin/env bash
# Fails unless the tag, the chart and the changelog all name the crates' version: check-version.sh TAG VERSION
set -euo pipefail
tag=$1 version=$2
cd "$(dirname "$0")/../.."

fail() { echo "The crates are at version $version, but $1" >&2 && exit 1; }
[[ $tag == "v$version" ]] || fail "TAG is '$tag'. Tag the commit as v$version, or change the version in Cargo.toml"
for field in version appVersion; do
  grep --quiet --line-regexp --fixed-strings "$field: $version" charts/unmoor/Chart.yaml ||
    fail "the chart's $field is not. Set it in charts/unmoor/Chart.yaml"
done
grep --quiet --line-regexp --fixed-strings "## $version" CHANGELOG.md ||
  fail "CHANGELOG.md has no heading '## $version'. Rename its heading 'Unreleased'"
