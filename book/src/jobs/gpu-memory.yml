name: GPU memory

on: [push, pull_request]

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-latest # It has no GPU, so the card is simulated.
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
          cache: pip
      - name: Make room for a CUDA build of PyTorch
        run: sudo rm -rf /usr/local/lib/android /usr/share/dotnet
      # Pin torch in this file, since a baseline holds for one release of it.
      - run: pip install -r requirements.txt
      - name: Install Leaklings
        env:
          REPOSITORY: ${{ vars.LEAKLINGS_REPOSITORY }}
        run: pip install "git+${REPOSITORY:?set the variable LEAKLINGS_REPOSITORY}"
      - run: leaklings check train.py --gpu l4 --baseline gpu-memory.json
