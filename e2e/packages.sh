#!/usr/bin/env bash
# Makes a release of the Linux archives in a registry on loopback, and installs the last commit from a git URL and from
# `cargo package`. Each of the three commands then runs a drain and teardowns from outside the checkout.
set -euo pipefail
cd "$(dirname "$0")/.."
checkout=$PWD target=$(realpath "${CARGO_TARGET_DIR:-target}") work=$(mktemp -d) registry=
trap '[ -z "$registry" ] || kill "$registry"; rm -rf "$work"' EXIT
PATH=$checkout/.tools/bin:$PATH
version=$(sed -n 's/^version: //p' charts/unmoor/Chart.yaml)
expect() { grep --quiet --fixed-strings -- "$1" <<<"$2" || { echo "Expected '$1' in: $2" >&2 && exit 1; }; }

address=127.0.0.1:$((20000 + $$ % 10000))
crane registry serve --address "$address" 2>/dev/null &
registry=$!
dist=$work/dist
make archive-linux-amd64 archive-linux-arm64 DIST="$dist"
make release-files publish DIST="$dist" URL=https://example.org/unmoor REGISTRY="$address/Team"

(cd "$dist" && sha256sum --check --strict checksums.txt)
image=$address/team/unmoor:$version
crane validate --remote "$image"
for architecture in amd64 arm64; do
  name=$dist/unmoor-$version-linux-$architecture
  mkdir -p "$work/$architecture/bin"
  tar -xf "$name.tar.gz" -C "$work/$architecture/bin"
  crane export --platform "linux/$architecture" "$image" - | tar -xO unmoor | cmp - "$work/$architecture/bin/unmoor"
  expect "$(sha256sum "$name.tar.gz" | cut -d ' ' -f 1)" "$(grep -A 2 "arch: $architecture" "$dist/unmoor.yaml")"
  expect pkg:cargo/kube-runtime@ "$(<"$name.spdx.json")"
done
expect "image: \"$image\"" \
  "$(helm template unmoor "oci://$address/team/charts/unmoor" --version "$version" --plain-http --kube-version 1.34.0)"
mv "$work/$(uname -m | sed 's/x86_64/amd64/; s/aarch64/arm64/')" "$work/archive"

install_as() { (cd "$work" && cargo install --debug --target-dir "$target/installs" --root "$work/$1" "${@:2}"); }
# Without the workspace's own optimisations, the two installs share their dependencies' build.
install_as git --locked --config 'profile.dev.package."*".opt-level=0' --git "file://$checkout" unmoor

cargo package --quiet --locked --workspace --exclude unmoor-e2e --exclude unmoor-lint --exclude unmoor-tests \
  --no-verify --target-dir "$work"
mkdir "$work/crates"
for crate in "$work"/package/*.crate; do tar -xf "$crate" -C "$work/crates"; done
patches=()
for name in api controllers engine ops runtime; do
  patches+=(--config "patch.crates-io.unmoor-$name.path='$(echo "$work/crates/unmoor-$name"-*)'")
done
install_as package --config profile.dev.debug=false "${patches[@]}" --path "$work"/crates/unmoor-[0-9]*

for source in archive git package; do
  UNMOOR_E2E_BINARY="$work/$source/bin/unmoor" make test ONLY=cli::drain,an_offboard_goes_as_planned,a_destroy_goes_as_planned
done
