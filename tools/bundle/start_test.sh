#!/usr/bin/env bash
# The bundle's programs start with an empty environment, and say whether there is a device.
set -euo pipefail

answer=$(env -i tools/bundle_binaries/find_device) || true
echo "$answer"
grep -qE '^cuDNN 9[0-9]{4}: /' <<<"$answer"
grep -qE '^(device: |no device: .*CUDA)' <<<"$answer"
