#!/usr/bin/env bash
# Runs clippy, tests included, for the release targets that Linux cannot link.
set -euo pipefail
source "$(dirname "$0")/tools.sh"
cd "$scripts/../.."
use_cross_rust

flags=()
for target in x86_64-pc-windows-msvc aarch64-apple-darwin x86_64-apple-darwin; do
  # The setting replaces ring's build script, which would need the target's C compiler.
  flags+=(--target "$target" --config "target.$target.ring_core_0_17_14_.rustc-link-lib=[]")
done
# One run compiles the macros and build scripts once for all three, and the cache outlasts a clone.
cargo clippy --locked --all-targets --target-dir "$cache/clippy" "${flags[@]}" -- -D warnings
