#!/bin/sh
# Usage: demo.sh [DEMO-PROGRAM MULTICCM]
# Installs the programs that the demo needs, and runs it. By default it takes the two
# binaries from bin, where the demo's archive of a release has them.
set -eu
root=$(cd "$(dirname "$0")/.." && pwd)

"$root/hack/tools.sh" install kube-apiserver etcd kubectl moto_server
PATH=$PATH:$root/.tools/conda/bin MULTICCM_BINARY=${2:-$root/bin/multiccm} exec "${1:-$root/bin/demo}"
