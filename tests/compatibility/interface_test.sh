#!/usr/bin/env bash
# Fails if a line of interface.txt is no longer true of the library, or a new one is not listed.
set -euo pipefail

listed=$1 present=$2
export LC_ALL=C
if comm -23 "$listed" "$present" | grep .; then
  echo "FAILED: these are gone or changed, which breaks programs that were built against them." \
    "tools/refresh drops a C++ symbol, but nothing of the C interface" >&2
  exit 1
fi
if comm -13 "$listed" "$present" | grep .; then
  echo "FAILED: these are new; run tools/refresh" >&2
  exit 1
fi
