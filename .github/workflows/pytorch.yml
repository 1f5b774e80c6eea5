name: Try the latest PyTorch

on:
  schedule:
    - cron: "17 4 * * 1"
  workflow_dispatch:
    inputs:
      version:
        description: A release of PyTorch, such as 2.16.0
        default: latest

permissions:
  contents: read

jobs:
  try:
    runs-on: ubuntu-latest
    timeout-minutes: 90
    env:
      VERSION: ${{ inputs.version || 'latest' }}
      PIP_NO_CACHE_DIR: 1
    steps:
      - uses: actions/checkout@v7
      - name: Make room for two CUDA builds of PyTorch
        run: sudo rm -rf /usr/local/lib/android /usr/share/dotnet
      - run: rustup toolchain install stable --profile minimal --no-self-update
      - run: rustup default stable
      - run: scripts/check-pytorch "$VERSION"
