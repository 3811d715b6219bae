name: CI

on:
  push:
    branches: [main]
  pull_request:
  # A vulnerability can be published without any change here.
  schedule:
    - cron: "17 5 * * 1"

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.event_name }}-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

jobs:
  test:
    name: Lint and test
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0 # The tests take the earlier releases from git history.
          persist-credentials: false
      - uses: actions/setup-go@v6
        with:
          go-version: "1.26"
          cache-dependency-path: "**/go.sum"
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      # The test under real kubelets needs root.
      - run: sudo -E env "PATH=$PATH" .ci/run

  # This is no part of .ci/run, because it needs Go's online vulnerability database.
  govulncheck:
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-go@v6
        with:
          go-version: "1.26"
          check-latest: true # The standard library is checked too.
          cache: false
      - run: go run golang.org/x/vuln/cmd/govulncheck@v1.10.0 ./cmd/... ./providers/...
