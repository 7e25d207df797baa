#!/usr/bin/env bash
# Usage: run.sh LINTERS SCRATCH [--fix|""] FILE...
# The part of tools/lint that runs clang-tidy.
set -euo pipefail

bin=$1 scratch=$2 fix=$3
shift 3
build=$(tools/environment.sh environment.yml)
python=$(tools/environment.sh tools/environments/python.yml)
toolkit=${CUDA_HOME:-/usr/local/cuda}

# Only the generated headers. Set OPZERO_LINT_BUILT to use those of the last build.
if [[ -z ${OPZERO_LINT_BUILT:-} ]]; then
  ./bazelw build --output_groups=compilation_prerequisites_INTERNAL_ //... &>"$scratch/build.log" ||
    { cat "$scratch/build.log" >&2 && exit 1; }
fi

common=(-w --target=x86_64-conda-linux-gnu "--gcc-toolchain=$build"
  "--sysroot=$build/x86_64-conda-linux-gnu/sysroot"
  -isystem "$build/include" -isystem "$toolkit/include"
  -isystem "$python/include/python3.12" -idirafter "$python/include"
  -isystem "$python/lib/python3.12/site-packages/nanobind/include")
for folder in . api opdev bazel-bin bazel-bin/api/aclnnop/include \
  bazel-bin/api/acl/_virtual_includes/runtime_header; do
  common+=(-iquote "$PWD/$folder")
done
# Highway would repeat each file for every instruction set; AVX2 stands for them all.
cxx=("${common[@]}" -std=c++20 -fopenmp -march=haswell -maes -DHWY_COMPILE_ONLY_STATIC
  -DSPDLOG_COMPILED_LIB -DSPDLOG_FMT_EXTERNAL '-DOPZ_VERSION="0"')

c_files=() cxx_files=() test_files=()
for file in "$@"; do
  if [[ $file == *.c ]]; then
    c_files+=("$file")
  elif [[ ! -e $toolkit/include/cudnn_graph.h && $file == *cuda* ]]; then
    echo "lint: no CUDA toolkit with cuDNN, so clang-tidy skips $file" >&2
  elif [[ $file == *_test.cc || $file == tests/harness/* ]]; then
    test_files+=("$file")
  else
    cxx_files+=("$file")
  fi
done

# Two processes must not fix one header at once.
processes=$(if [[ -n $fix ]]; then echo 1; else nproc; fi)
tidy() { xargs -r -P "$processes" -I {} "$bin/clang-tidy" --quiet ${fix:+"$fix"} {} -- "$@"; }

tidy_cxx() {
  local flags=("${cxx[@]}" "$1") precompiled=$scratch/precompiled.pch
  (($# > 1)) || return 0
  "$bin/clang-22" -xc++-header -fpch-instantiate-templates "${flags[@]}" tools/tidy/precompiled.h \
    -o "$precompiled" &&
    printf '%s\n' "${@:2}" | tidy -xc++ "${flags[@]}" -include-pch "$precompiled"
}

status=0
printf '%s\n' "${c_files[@]}" | tidy "${common[@]}" -std=c99 || status=1
tidy_cxx -UOPZERO_LINT_TESTS "${cxx_files[@]}" || status=1
tidy_cxx -DOPZERO_LINT_TESTS "${test_files[@]}" || status=1
exit $status
