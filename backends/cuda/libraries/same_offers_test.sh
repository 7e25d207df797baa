#!/usr/bin/env bash
# The simulator's cuDNN takes every sample that the real one takes, and by the same kind of engine.
# families_test checks the values of those samples, so none of a GPU's paths goes unchecked.
set -euo pipefail

list=backends/cuda/libraries/list_offers
"${list}_stand_in" | sort >"$TEST_TMPDIR/stand_in"
for architecture in 80 90; do
  "${list}_real" "$architecture" | sort >"$TEST_TMPDIR/real"
  for kind in plain precompiled compiled; do
    echo -n "sm_$architecture, $kind: "
    grep -c "^$kind " "$TEST_TMPDIR/real"
  done
  if comm -23 "$TEST_TMPDIR/real" "$TEST_TMPDIR/stand_in" | grep .; then
    echo "cuDNN takes these on sm_$architecture, and its stand-in does not"
    exit 1
  fi
done
