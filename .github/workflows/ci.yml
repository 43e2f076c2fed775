name: CI
on: [push, pull_request]
permissions:
  contents: read

jobs:
  stage:
    strategy:
      fail-fast: false
      matrix:
        stage: [lint, test, package, runtimes, launchers, kernel]
    name: ${{ matrix.stage }}
    runs-on: ubuntu-latest
    container:
      image: rust:bookworm
      # For Slurm's network namespace and Level Zero's mounts.
      options: --privileged
    steps:
      - uses: actions/checkout@v4
        with:
          # The last release's examples come from the history.
          fetch-depth: 0
      - uses: mamba-org/setup-micromamba@v2
        with:
          micromamba-binary-path: /usr/local/bin/micromamba
      - run: |
          git config --global --add safe.directory '*'
          rustup component add clippy rustfmt
      - run: .ci/${{ matrix.stage }}
