#!/usr/bin/env bash
# Cross-compiles the addon with zig. Usage: build.sh TARGET OUTPUT_FILE
set -euo pipefail
source "$(dirname "$0")/tools.sh"
cd "$scripts/../.."
target=$1 output=$2

use_cross_rust
export PATH=$cache/zig/bin:$cache/zig/ziglang:$PATH

# Builds that are only for tests are unoptimised, and share their macros and build scripts.
export CARGO_TARGET_DIR=$cache/target CARGO_PROFILE_DEV_DEBUG=false
library=debug/libpolly_native.so
# conda-forge has no standard library for musl or for gnullvm. Building one from source is an unstable feature.
export RUSTC_BOOTSTRAP=1
own_std=-Zbuild-std=std,panic_unwind

case $target in
  x86_64-unknown-linux-gnu)
    unset RUSTC_BOOTSTRAP
    CARGO_TARGET_DIR=$cache/target-release
    flags=(--target "$target.2.17" --release)
    library=release/libpolly_native.so
    ;;
  aarch64-unknown-linux-gnu)
    flags=(--target "$target.2.17")
    ;;
  x86_64-unknown-linux-musl)
    export RUSTFLAGS=-Ctarget-feature=-crt-static
    flags=(--target "$target" "$own_std")
    ;;
  x86_64-pc-windows-gnullvm)
    # napi-build insists on linking libnode, although the addon looks up Node's functions as it loads.
    export LIBNODE_PATH=$cache/libnode
    mkdir -p "$LIBNODE_PATH"
    for archive in libnode.a libnode.dll; do echo '!<arch>' >"$LIBNODE_PATH/$archive"; done
    flags=(--target "$target" "$own_std")
    library=debug/polly_native.dll
    ;;
esac

cargo-zigbuild zigbuild --locked "${flags[@]}"
cp "$CARGO_TARGET_DIR/$target/$library" "$output"
