#!/usr/bin/env bash
# Usage: run.sh [REPORT]
# Runs opzero's cases on this machine's GPU, some again under compute-sanitizer, and then the
# benchmarks beside PyTorch. Exits with 0 if all passed, 3 if there is no device, and 1 otherwise.
set -uo pipefail

here=$(dirname "$(realpath "$0")")
report=${1:-$here/report.txt}
python=${OPZERO_PEER_PYTHON:-python3}
toolkit=${CUDA_HOME:-/usr/local/cuda}
export PATH=${PATH:-/usr/bin:/bin}:$toolkit/bin

# In seconds. They come to 7.5 minutes, and a stage that runs out of time has failed.
case_seconds=210 runtime_seconds=20 sanitizer_seconds=50 bench_seconds=100
sanitized='*ManyBlocksAndThreads:*EveryLengthAround*:*AroundATile*'
# These watch the device's free memory.
alone=(conformance beside)

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
export OPZERO_CACHE_DIR=$scratch/kernels

# find_library FILE: prints its folder, from the toolkit or else from PyTorch's wheels.
find_library() {
  local folder
  for folder in "$toolkit/lib64" "$toolkit/lib"; do
    if [[ -e $folder/$1 ]]; then echo "$folder" && return; fi
  done
  "$python" -c '
import pathlib, sys
found = (p for root in sys.path for p in pathlib.Path(root).glob("nvidia/*/lib/" + sys.argv[1]))
print(next(found).parent)' "$1" 2>/dev/null
}

# shards TITLE SECONDS PROCESSES COMMAND...: shares a GoogleTest program's cases among processes.
shards() {
  local title=$1 seconds=$2 count=$3 shard processes=() problems=0 start=$SECONDS status
  shift 3
  rm -f "$scratch"/*.log
  for ((shard = 0; shard < count; ++shard)); do
    GTEST_TOTAL_SHARDS=$count GTEST_SHARD_INDEX=$shard timeout -k 2 "$((seconds > 0 ? seconds : 1))" \
      "$@" &>"$scratch/$shard.log" &
    processes+=($!)
  done
  for shard in "${!processes[@]}"; do
    wait "${processes[shard]}" && continue
    status=$?
    problems=1
    echo "--- process $shard ended with $status$( ((status != 124)) || echo ', out of time')"
    grep -vE '^\[ +OK \]|^\[-+\]|^$' "$scratch/$shard.log" | grep -B1 -v '^\[ RUN ' | head -n 80
    tail -n 1 "$scratch/$shard.log"
  done
  tally() { cat "$scratch"/*.log | grep -cE "^\[ +$1 +\] .* \([0-9]+ ms\)$"; }
  echo "$title: $(tally OK) passed, $(tally FAILED) failed, $(tally SKIPPED) skipped," \
    "in $((SECONDS - start)) s"
  if ((problems || $(tally OK) == 0)); then failed+=("$title"); fi
}

main() {
  local library folder folders='' cores deadline program tool failed=()
  echo "opzero $(cat "$here/commit"), $(date -u +%FT%TZ)"
  for library in libnvrtc.so.13 libcublasLt.so.13 libcudnn.so.9; do
    if folder=$(find_library "$library"); then
      folders+=${folders:+:}$folder
    else
      echo "$library is neither in $toolkit (set CUDA_HOME) nor among the packages of $python"
    fi
  done
  if [[ -n $folders ]]; then export LD_LIBRARY_PATH=$folders${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}; fi
  ldd "$here/bin/find_device" | awk '/libnvrtc|libcublasLt|libcudnn/ { $1 = $1; sub(/ \(.*/, ""); print }'
  "$here/bin/find_device" || return $(($? == 1 ? 3 : 1))
  nvidia-smi --query-gpu=name,driver_version,memory.total --format=csv,noheader 2>/dev/null

  # Most of a case's time is NVRTC's, on one core. Each process costs a context on the GPU.
  cores=$(($(nproc) < 16 ? $(nproc) : 16))
  printf '\n## Cases\n'
  deadline=$((SECONDS + case_seconds))
  for program in "$here"/bin/*_cuda; do
    program=$(basename "$program" _cuda)
    if [[ " ${alone[*]} " == *" $program "* ]]; then continue; fi
    shards "$program" $((deadline - SECONDS)) "$cores" "$here/bin/${program}_cuda"
  done
  for program in "${alone[@]}"; do
    shards "$program" "$runtime_seconds" 1 "$here/bin/${program}_cuda"
  done

  printf '\n## Under compute-sanitizer\n'
  for tool in memcheck racecheck; do
    shards "$tool" "$sanitizer_seconds" "$cores" compute-sanitizer --tool "$tool" \
      --error-exitcode 1 "$here/bin/operators_cuda" "--gtest_filter=$sanitized"
  done

  printf '\n## Benchmarks\n'
  timeout -k 2 "$bench_seconds" "$python" -B "$here/bench/compare.py" --drivers "$here/bin" \
    --device cuda --rounds 5 --turn 0.05 || failed+=(benchmarks)

  if ((${#failed[@]} > 0)); then
    printf '\nFAILED in %s s: %s\n' "$SECONDS" "${failed[*]}"
    return 1
  fi
  printf '\nPASSED in %s s\n' "$SECONDS"
}

main 2>&1 | tee "$report"
