# Sourced by the other scripts here: where the tools are kept, and the Rust that has other targets.
tools=${POLLY_TOOLS:-${XDG_CACHE_HOME:-$HOME/.cache}/polly-native-tools}
cache=$tools/platforms
scripts=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
mkdir -p "$cache"

use_cross_rust() {
  [ -x "$tools/rust-cross/bin/cargo" ] ||
    micromamba create -q -y -p "$tools/rust-cross" -c conda-forge rust=1.94 rust-src \
      rust-std-{aarch64-unknown-linux-gnu,x86_64-pc-windows-msvc,aarch64-apple-darwin,x86_64-apple-darwin}
  export PATH=$tools/rust-cross/bin:$PATH
}
