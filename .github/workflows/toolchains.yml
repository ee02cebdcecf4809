# The official toolchains of the large public datasets, and the newest that the worker is written for.
name: Toolchains

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  test:
    name: Lean ${{ matrix.lean }}
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        lean: ["4.15.0", "4.19.0", "4.24.0", "4.26.0", "4.34.1"]
    env:
      ELAN_TOOLCHAIN: leanprover/lean4:v${{ matrix.lean }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - name: Install Lean with elan
        run: |
          sudo apt-get update
          sudo apt-get install -y --no-install-recommends elan
          elan toolchain install "$ELAN_TOOLCHAIN"
          dirname "$(elan which lean)" >> "$GITHUB_PATH"
      - name: Allow the sandbox's user namespaces
        run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - name: Compile the worker
        id: worker
        run: make worker
      # Without a usable `lean` on PATH, Soundproof would install its own, and all would pass on that.
      - name: Check that this Lean is the one in use
        env:
          WANTED: ${{ matrix.lean }}
        run: test "$(.venv/bin/soundproof doctor --json | jq -r .toolchain.version)" = "$WANTED"
      - name: Run the conformance cases
        run: .venv/bin/soundproof doctor --full
      - name: Run the tests
        if: ${{ !cancelled() && steps.worker.outcome == 'success' }}
        run: make test
