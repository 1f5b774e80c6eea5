#!/usr/bin/env bash
# Gradescope runs this once, to build the autograder's image.
set -euo pipefail
export PATH=$HOME/.cargo/bin:$PATH
if ! command -v cc >/dev/null || ! command -v curl >/dev/null; then
  apt-get update
  apt-get install -y gcc libc6-dev curl ca-certificates
fi
if ! command -v cargo >/dev/null; then
  curl --proto '=https' -sSf https://sh.rustup.rs | sh -s -- -y --profile minimal
fi
cd "$(dirname "$0")/workbook"
export CARGO_TARGET_DIR=$PWD/target
cargo build -p grader
# This builds the engine too, so that marking needs neither that time nor the network.
target/debug/grader check --solutions --device cpu >/dev/null
