name: CI

on:
  push:
    branches: [main]
    tags: ['v*']
  pull_request:

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  check:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-node@v5
        with:
          node-version: 20
      - uses: dtolnay/rust-toolchain@stable
        with:
          components: clippy, rustfmt
      - run: npm ci
      - run: cargo fmt --check
      - run: cargo clippy --all-targets -- -D warnings
      - run: npm run lint
      - run: npm run typecheck
      - run: npm run api:check
      - run: npm run wasm:check
      - run: npm run test:wasm
      - run: npm run test:bundlers
        env:
          CHROMIUM: google-chrome
      - run: npm run test:slow

  releases:
    runs-on: ubuntu-24.04
    steps:
      # Each release is built from its commit.
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0
      - uses: actions/setup-node@v5
        with:
          node-version: 20
      - uses: dtolnay/rust-toolchain@stable
      - uses: actions/cache@v4
        with:
          path: ~/.cache/polly-native-tools/releases
          key: releases-${{ hashFiles('scripts/releases.mjs') }}
      - run: sudo apt-get update && sudo apt-get install -y redis-server
      - run: npm ci
      - run: npm run test:releases

  build:
    name: build ${{ matrix.platform.target }}
    runs-on: ${{ matrix.platform.runner }}
    strategy:
      fail-fast: false
      matrix:
        platform: &platforms
          - { target: x86_64-unknown-linux-gnu, runner: ubuntu-24.04 }
          - { target: x86_64-unknown-linux-musl, runner: ubuntu-24.04 }
          - { target: aarch64-unknown-linux-gnu, runner: ubuntu-24.04-arm }
          - { target: aarch64-unknown-linux-musl, runner: ubuntu-24.04-arm }
          - { target: x86_64-apple-darwin, runner: macos-15-intel }
          - { target: aarch64-apple-darwin, runner: macos-15 }
          - { target: x86_64-pc-windows-msvc, runner: windows-2025 }
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-node@v5
        with:
          node-version: 20
      - uses: dtolnay/rust-toolchain@stable
        with:
          targets: ${{ matrix.platform.target }}
      # Zig compiles ring's C and assembly for musl, and links against an older glibc than the runner's.
      - if: runner.os == 'Linux'
        uses: mlugg/setup-zig@v2
        with:
          version: 0.15.2
      - if: runner.os == 'Linux'
        uses: taiki-e/install-action@v2
        with:
          tool: cargo-zigbuild
      - run: npm ci --ignore-scripts
      # With CI=true, a test fails without redis-server, which only the Linux runners can install.
      - if: runner.os == 'Linux'
        run: sudo apt-get update && sudo apt-get install -y redis-server
      - run: cargo test
        env:
          CI: ${{ runner.os == 'Linux' }}
      - run: npm run build:native -- --release --target "$TARGET" ${{ runner.os == 'Linux' && '--cross-compile' || '' }}
        env:
          # The suffix is the oldest glibc that the binary must load with.
          TARGET: ${{ matrix.platform.target }}${{ endsWith(matrix.platform.target, '-gnu') && '.2.17' || '' }}
      - if: endsWith(matrix.platform.target, '-gnu')
        run: node scripts/platforms/check-glibc.mjs dist/*.node
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.platform.target }}
          path: dist
          if-no-files-found: error

  test:
    name: test ${{ matrix.platform.target }} on Node ${{ matrix.node }}
    needs: build
    runs-on: ${{ matrix.platform.runner }}
    strategy:
      fail-fast: false
      matrix:
        platform: *platforms
        node: [20, 22, 24]
    env:
      TEST: npm ci --ignore-scripts && npm run build:js && npm run test:js
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-node@v5
        with:
          node-version: ${{ matrix.node }}
      - uses: actions/download-artifact@v5
        with:
          name: ${{ matrix.platform.target }}
          path: dist
      - if: endsWith(matrix.platform.target, '-gnu')
        run: sudo apt-get update && sudo apt-get install -y redis-server
      - if: ${{ !endsWith(matrix.platform.target, '-musl') }}
        run: bash -c "$TEST"
        env:
          CI: ${{ runner.os == 'Linux' }}
      - if: endsWith(matrix.platform.target, '-musl')
        run: >-
          docker run --rm --init --shm-size 1g --volume "$PWD:/package" --workdir /package
          node:${{ matrix.node }}-alpine sh -c "apk add redis openssl && $TEST"

  publish:
    if: startsWith(github.ref, 'refs/tags/v')
    needs: [check, releases, test]
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-node@v5
        with:
          node-version: 24
      - name: Check that the tag names this version
        run: test "$GITHUB_REF_NAME" = "v$(node -p "require('./package.json').version")"
      - uses: actions/download-artifact@v5
        with:
          path: artifacts
      - run: npm ci --ignore-scripts
      - name: Put each binary in its platform's package, and none in the root package
        run: |
          npx napi artifacts --output-dir artifacts
          for package in npm/*/; do cp LICENSE "$package"; done
          mkdir dist
          cp artifacts/x86_64-unknown-linux-gnu/binding.d.ts dist
          npm run build:js
      - name: Publish the platform packages, then the root package that names them
        env:
          NPM_TOKEN: ${{ secrets.NPM_TOKEN }}
        run: |
          npm config set "$(npm config get registry | sed 's/^https://'):_authToken" "$NPM_TOKEN"
          npx napi pre-publish --tag-style npm --no-gh-release
          npm publish --ignore-scripts
