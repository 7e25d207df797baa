#!/usr/bin/env bash
# Usage: run.sh LINTERS SCRATCH files|fix|units FILE...
# The part of tools/lint that runs clang-tidy. With "units", the files of a cc_unit are checked
# together.
set -euo pipefail

bin=$1 scratch=$2 mode=$3
shift 3
build=$(tools/environment.sh environment.yml)
python=$(tools/environment.sh tools/environments/python.yml)
frontend=$(tools/environment.sh tools/environments/cudnn_frontend.yml)
ucc=$(tools/environment.sh tools/environments/ucc.yml)
toolkit=${CUDA_HOME:-/usr/local/cuda}

# Only the generated headers. Set OPZERO_LINT_BUILT to use those of the last build.
if [[ -z ${OPZERO_LINT_BUILT:-} ]]; then
  ./bazelw build --output_groups=compilation_prerequisites_INTERNAL_ //... &>"$scratch/build.log" ||
    { cat "$scratch/build.log" >&2 && exit 1; }
fi

common=(-w --target=x86_64-conda-linux-gnu "--gcc-toolchain=$build"
  "--sysroot=$build/x86_64-conda-linux-gnu/sysroot"
  -isystem "$build/include" -isystem "$toolkit/include"
  -isystem "$frontend/lib/python3.12/site-packages/include" -DCUDNN_FRONTEND_SKIP_JSON_LIB
  -idirafter "$ucc/include"
  -isystem "$python/include/python3.12" -idirafter "$python/include"
  -isystem "$python/lib/python3.12/site-packages/nanobind/include")
for folder in . api opdev bazel-bin bazel-bin/api/aclnnop/include \
  bazel-bin/api/acl/_virtual_includes/runtime_header; do
  common+=(-iquote "$PWD/$folder")
done
# Highway would repeat each file for every instruction set; AVX2 stands for them all.
cxx=("${common[@]}" -std=c++20 -fopenmp -march=haswell -maes -DHWY_COMPILE_ONLY_STATIC
  -DSPDLOG_COMPILED_LIB -DSPDLOG_FMT_EXTERNAL '-DOPZ_VERSION="0"')

# Some checks look only at the main file, so a unit's files are pasted into one rather than included.
# An #undef before each names it, and makes readability-duplicate-include start afresh.
marker='#undef OPZERO_FILE //'
declare -A wanted
for file in "$@"; do
  if [[ ! -e $toolkit/include/cudnn_graph.h && $file == *cuda* ]]; then
    echo "lint: no CUDA toolkit with cuDNN, so clang-tidy skips $file" >&2
  else
    wanted[$file]=
  fi
done
pasted=()
if [[ $mode == units ]]; then
  units=$(./bazelw query --noshow_progress 'kind(unit_source, //...)' | sed 's|^//||; s|:|/|')
  for unit in $units; do
    members=()
    # Bazel writes none for a target that this machine cannot build.
    [[ -e bazel-bin/$unit.cc ]] || continue
    while IFS='"' read -r _ file _; do
      if [[ -v wanted[$file] ]]; then members+=("$file") && unset "wanted[$file]"; fi
    done <"bazel-bin/$unit.cc"
    ((${#members[@]} > 0)) || continue
    pasted+=("$scratch/${unit//\//.}.cc")
    awk -v marker="$marker" 'FNR == 1 { print marker, FILENAME } 1' "${members[@]}" >"${pasted[-1]}"
  done
fi

# Turns the places in a pasted file back into those of its parts.
locate() {
  awk -v marker="$marker" -v pasted="$1" '
    FILENAME == pasted {
      if (index($0, marker) == 1) { file = $NF; start = FNR }
      if (file) place[FNR] = file ":" FNR - start
      next
    }
    index($0, pasted ":") == 1 {
      rest = substr($0, length(pasted) + 2)
      if (rest + 0 in place) $0 = place[rest + 0] substr(rest, length(rest + 0) + 1)
    }
    1' "$1" -
}

header_for() {
  if [[ $1 == *.c ]]; then
    echo none
  elif [[ $1 == *_test.cc ]] || grep -qE "^#include .(gtest|tests/harness)/|^$marker .*_test.cc" "$1"; then
    echo TESTS
  else
    echo PRODUCT
  fi
}

tidy() {
  local header flags=("${common[@]}" -std=c99) fix=()
  header=$(header_for "$1")
  if [[ $header != none ]]; then
    flags=(-xc++ "${cxx[@]}" "-DOPZERO_LINT_$header" -include-pch "$scratch/$header.pch")
  fi
  if [[ $mode == fix ]]; then fix=(--fix); fi
  "$bin/clang-tidy" --quiet --config-file=.clang-tidy "${fix[@]}" "$1" -- "${flags[@]}" | locate "$1"
}

files=("${pasted[@]}" "${!wanted[@]}")
((${#files[@]} > 0)) || exit 0
for header in $(for file in "${files[@]}"; do header_for "$file"; done | sort -u); do
  [[ $header == none ]] || "$bin/clang-22" -xc++-header -fpch-instantiate-templates "${cxx[@]}" \
    "-DOPZERO_LINT_$header" tools/tidy/precompiled.h -o "$scratch/$header.pch"
done

# Two processes must not fix one header at once. The largest go first, so that all end together.
processes=$(if [[ $mode == fix ]]; then echo 1; else nproc; fi)
while read -r _ file; do
  while (($(jobs -rp | wc -l) >= processes)); do wait -n || true; done
  { tidy "$file" || touch "$scratch/failed"; } &
done < <(stat -c '%s %n' "${files[@]}" | sort -rn)
wait
[[ ! -e $scratch/failed ]]
