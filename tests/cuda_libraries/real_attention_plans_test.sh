#!/usr/bin/env bash
# Usage: real_attention_plans_test.sh SUITE...
# The real cuDNN finishes a plan for every attention graph that the simulator's takes in these suites.
set -euo pipefail

log=$TEST_TMPDIR/log
for suite in "$@"; do
  OPZERO_LOG=debug XML_OUTPUT_FILE='' "$suite" &>>"$log" || { tail -n 50 "$log" && exit 1; }
done
finish=backends/cuda/attention/finish_graphs
"$finish" 80 <"$log" &
status=0
"$finish" 90 <"$log" || status=1
wait $! || status=1
exit $status
