name: The README's two commands

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest, windows-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v7
      # No cache and no further tools: this is a student's first day.
      - run: rustup toolchain install stable --profile minimal --no-self-update
      - run: rustup default stable
      - run: cargo run -p grader
      - name: Install PyTorch, and let no test be ignored
        if: runner.os == 'Linux'
        env:
          PIP_NO_CACHE_DIR: 1
        run: |
          source scripts/tools.sh
          need_pytorch_libraries
          echo TEST_REQUIRE_ALL=1 >>"$GITHUB_ENV"
      - run: cargo test --workspace
      - if: runner.os == 'Linux'
        run: scripts/check-probe
