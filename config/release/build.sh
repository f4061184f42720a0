#!/usr/bin/env bash
# Builds the release binary for one platform, such as linux-arm64, and copies it to BINARY: build.sh PLATFORM BINARY
set -euo pipefail
platform=$1 binary=$2
cd "$(dirname "$0")/../.."
target=${CARGO_TARGET_DIR:-$PWD/target}

case $platform in
  *-amd64) cpu=x86_64 ;;
  *-arm64) cpu=aarch64 ;;
  *) echo "There is no build for $platform. Name linux or darwin, and amd64 or arm64, as in linux-arm64" >&2 && exit 2 ;;
esac
if [[ $platform == linux-* ]]; then
  # A static glibc may load the build machine's own libraries to resolve a name. musl has its resolver built in.
  triple=$cpu-unknown-linux-musl
  # Zig compiles the dependencies' C for either processor, and Rust brings musl and the linker.
  export TARGET_CC="$PWD/.tools/release/bin/zig cc" TARGET_AR="$PWD/.tools/release/bin/zig ar"
  export TARGET_CFLAGS="--target=$cpu-linux-musl"
  linker=(--config "target.$triple.linker='rust-lld'")
elif [[ $(uname -s) == Darwin ]]; then
  triple=$cpu-apple-darwin linker=(--config "target.$cpu-apple-darwin.linker='cc'")
else
  echo "$platform links against Apple's frameworks, so build it on a Mac" >&2 && exit 2
fi

[[ -d $(rustc --print target-libdir --target "$triple") ]] || rustup target add "$triple"
# cargo-auditable puts the list of the crates into the binary, where the SBOM and image scanners read it.
PATH=$target/auditable/bin:$PATH
cargo install --quiet --locked --debug --root "$target/auditable" cargo-auditable@0.7.7
cargo auditable build --locked --release --target "$triple" --package unmoor "${linker[@]}"
mkdir -p "$(dirname "$binary")"
cp "$target/$triple/release/unmoor" "$binary"
