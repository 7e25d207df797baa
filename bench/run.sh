#!/usr/bin/env bash
# What `./bazelw run //bench` starts. It fetches PyTorch for the CPU; for a GPU, bring your own.
set -euo pipefail

python=${OPZERO_PEER_PYTHON:-}
if [[ -z $python && " $* " =~ \ --device[\ =]cuda\  ]]; then python=python3; fi
python=${python:-$(tools/environment.sh tools/environments/peers.yml)/bin/python}

# Gives PyTorch's tensors, which both sides use, huge pages.
export THP_MEM_ALLOC_ENABLE=1
exec "$python" -B bench/compare.py --drivers bench/drivers "$@"
