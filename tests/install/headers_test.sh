#!/usr/bin/env bash
# Every installed header compiles alone, with nothing but the standard library.
set -euo pipefail

cd "$1"
c_headers=$(find acl aclnn aclnnop hccl opzero -name '*.h')
cxx_headers=$(find opdev level0 aclnn_kernels -name '*.h')

fail() {
  echo "FAILED: $*" >&2
  exit 1
}

[[ $(find . ! -type d | wc -l) == $(wc -w <<<"$c_headers $cxx_headers") ]] ||
  fail "there are files that this test does not compile"

# Some clients define GatherV3 themselves, and repeat its default arguments.
if grep -R '#include "level0/gather_v3.h"' .; then fail "a header includes gather_v3.h"; fi

flags=(-Wall -Wextra -Werror -Wno-missing-field-initializers -fsyntax-only -I.)
for header in $c_headers; do
  printf '#include "%s"\nint main(void);\n' "$header" |
    cc -std=c99 -pedantic "${flags[@]}" -xc - || fail "$header as C99"
done

# Most include only op_executor.h, so it is precompiled, into the folder that is searched first.
include=$PWD
cd "$TEST_TMPDIR"
mkdir opdev
c++ -std=c++20 -w "-I$include" -xc++-header "$include/opdev/op_executor.h" -o opdev/op_executor.h.gch
for header in $cxx_headers; do
  grep -vx '#pragma once' "$include/$header" |
    c++ -std=c++20 -Winvalid-pch "${flags[@]}" "-I$include" -xc++ - || fail "$header as C++20"
done
