#!/usr/bin/env bash
# Builds the addon for other platforms and tests it there, on a Debian x64 machine with Node, pip and micromamba.
# Usage, as root: run.sh [glibc|musl|arm64|windows [VITEST_FILTER...]]
# CONTRACT may name a folder whose replay.mjs is run on each platform too.
set -euo pipefail
source "$(dirname "$0")/tools.sh"
cd "$scripts/../.."

# A copy of the project keeps other platforms' binaries out of dist/, and so out of tarballs.
copy_project() {
  rm -rf "$1"
  mkdir "$1"
  git ls-files -z --cached --others --exclude-standard | tar -c --null --ignore-failed-read -T - | tar -x -C "$1"
  tar -c --exclude='*.node' dist | tar -x -C "$1"
  ln -s "$PWD/node_modules" "$1/node_modules"
}

# Usage: build_for RUST_TARGET BINARY_SUFFIX
build_for() {
  bash "$scripts/install.sh" "$PLATFORM"
  copy_project "$copy"
  bash "$scripts/build.sh" "$1" "$copy/dist/polly-native.$2.node"
}

# Under Wine all of vitest runs on Windows, and so needs the Windows binary of its bundler.
use_windows_rolldown() {
  local package folder
  package=@rolldown/binding-win32-x64-msvc@$(node -p "require('rolldown/package.json').version")
  folder=$cache/$package
  if [ ! -e "$folder/package" ]; then
    mkdir -p "$folder"
    tar -x -C "$folder" -f "$folder/$(npm pack --silent --pack-destination "$folder" "$package")"
  fi
  export NAPI_RS_NATIVE_LIBRARY_PATH=$folder/package
}

# Usage: run_tests NODE_FOR_VITEST
run_tests() {
  cd "$copy"
  [ -z "$contract" ] || POLLY_ENGINE=native "$scripts/node/$PLATFORM" "$contract/replay.mjs" .
  # With CI=true, a missing server fails its tests instead of skipping them.
  CI=true "$1" node_modules/vitest/vitest.mjs run --config scripts/platforms/vitest.config.mjs "${filters[@]}"
}

if [ $# -eq 0 ]; then
  failed=()
  for platform in glibc musl arm64 windows; do
    printf '\n== [%dm%02ds] %s\n' $((SECONDS / 60)) $((SECONDS % 60)) "$platform"
    bash "$scripts/run.sh" "$platform" || failed+=("$platform")
  done
  printf '\n== [%dm%02ds] Failed: %s\n' $((SECONDS / 60)) $((SECONDS % 60)) "${failed[*]:-none}"
  exit ${#failed[@]}
fi

export PLATFORM=$1 GLIBC_BINARY=$cache/polly-native.linux-x64-gnu.node
filters=("${@:2}")
copy=$cache/project-$PLATFORM
contract=${CONTRACT:+$(realpath "$CONTRACT")}
bash "$scripts/install.sh" build
[ -d node_modules ] || npm ci --ignore-scripts
node scripts/build-js.mjs

case $PLATFORM in
  glibc)
    bash "$scripts/build.sh" x86_64-unknown-linux-gnu "$GLIBC_BINARY"
    node "$scripts/check-glibc.mjs" "$GLIBC_BINARY"
    copy_project "$copy"
    cp "$GLIBC_BINARY" "$copy/dist"
    run_tests node
    ;;
  musl)
    # One test offers both binaries to the loader.
    bash "$scripts/build.sh" x86_64-unknown-linux-gnu "$GLIBC_BINARY"
    build_for x86_64-unknown-linux-musl linux-x64-musl
    run_tests node
    ;;
  arm64)
    build_for aarch64-unknown-linux-gnu linux-arm64-gnu
    node "$scripts/check-glibc.mjs" "$copy"/dist/*.node
    run_tests node
    ;;
  windows)
    # The package looks for this name on Windows, whichever linker made the binary.
    build_for x86_64-pc-windows-gnullvm win32-x64-msvc
    use_windows_rolldown
    run_tests "$scripts/node/windows"
    ;;
  *)
    echo "The platform must be glibc, musl, arm64 or windows, but is $PLATFORM" >&2
    exit 2
    ;;
esac
