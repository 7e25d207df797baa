#!/usr/bin/env bash
# What `./bazelw run //examples/resnet18:compare` starts. It fetches PyTorch, as //bench does.
set -euo pipefail

python=${OPZERO_PEER_PYTHON:-$(tools/environment.sh tools/environments/peers.yml)/bin/python}
here=$PWD/examples/resnet18
export THP_MEM_ALLOC_ENABLE=1
cd "${BUILD_WORKING_DIRECTORY:-.}"
exec "$python" -B "$here/against_pytorch.py" --program "$here/resnet18" "$@"
