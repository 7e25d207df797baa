#!/usr/bin/env bash
# Usage: torch_npu.sh PYTHON WHEEL SCRIPT ARGUMENT...; the targets supply the first three.
set -euo pipefail

python=$(realpath "$1")
packages=$(mktemp -d)
trap 'rm -rf "$packages"' EXIT
"$python" -m pip install --quiet --no-deps --no-index --target "$packages" "$2"
export PYTHONPATH=$packages:tests/torch_npu:tests/torch_npu/opinfo:tests/distributed
"$python" -m opzero run -- "$python" -B "${@:3}"
