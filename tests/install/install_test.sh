#!/usr/bin/env bash
# Installs one flavor, moves it, and uses it as a client would, with an empty environment.
set -euo pipefail

flavor=$1 custom_op=$PWD/$2 sources=$PWD/tests/install

fail() {
  echo "FAILED: $*" >&2
  exit 1
}

# expect PATTERN PROGRAM...: the program succeeds and its output matches.
expect() {
  local pattern=$1 output
  shift
  output=$(env -i "$@") || fail "$* exited with $?: $output"
  [[ $output =~ $pattern ]] || fail "$* printed '$output', not /$pattern/"
}

# The second time is an upgrade.
for _ in 1 2; do
  BUILD_WORKING_DIRECTORY=$TEST_TMPDIR tools/install/install.sh "tools/install/prefix_$flavor" \
    "first prefix"
done
cd "$TEST_TMPDIR"
mv "first prefix" moved
lib=$PWD/moved/lib64
library=$lib/libopzero_$flavor.so
link=("-L$lib" "-Wl,-rpath,$lib")
c99=(cc -std=c99 -pedantic -Wall -Wextra -Werror -Imoved/include)

links=$(find moved -type l -exec realpath --relative-base=moved {} + | sed -n '/^\//p')
[[ -z $links ]] || fail "links that leave the prefix: $links"

system='^(libc|libm|libdl|libpthread|librt|libstdc\\+\\+|libnvrtc|libcublasLt|libcudnn)\.so'
outside=$(env -i ldd "$lib/libopzero.so" |
  awk -v lib="$lib/" -v allowed="$system" '$2 == "=>" && index($3, lib) != 1 && $1 !~ allowed')
[[ -z $outside ]] || fail "libraries from outside the prefix: $outside"

exports=$(nm --dynamic --defined-only --just-symbols "$library")
# The simulator stands in for libcudart.
if [[ $flavor == cuda_sim ]]; then exports=$(grep -v ^cuda <<<"$exports"); fi
grep -qx _ZTIN2op5ErrorE <<<"$exports" || fail "op::Error's typeinfo is not exported"
if grep -E '^_Z(T[ISV])?N?K?(St|6opzero|4absl|6spdlog|3hwy)|^(cuda|nvrtc|cublas|cudnn)' <<<"$exports"; then
  fail "internal symbols are exported"
fi

# A client may define any symbol of the libraries that ours uses, as another version of them would.
nm --dynamic --undefined-only --just-symbols --without-symbol-versions "$library" |
  sed -nE 's/^(opzero_)?(.*(absl|spdlog|hwy|dnnl_).*)/void \2(void) { __builtin_trap(); }/p' >rivals.c
grep -q spdlog rivals.c || fail "found no symbol of spdlog to define"

case $flavor in
  legacy) sum='gives -1 -1 -1' ;;
  cuda) sum='(gives 21 42 63|has no device: .*(driver|device).*)' ;;
  *) sum='gives 21 42 63' ;;
esac
"${c99[@]}" "$sources/add.c" rivals.c -rdynamic -o add "${link[@]}" -lopzero
expect "^$flavor $sum$" ./add
"${c99[@]}" "$sources/add.c" -o add "${link[@]}" -lascendcl -lnnopbase -lopapi -lacl_op_compiler
expect "^$flavor $sum$" ./add

c++ "$custom_op" -o custom_op "${link[@]}" -lopzero
if [[ $(env -i ./add) == *"no device"* ]]; then
  # It gets as far as its first allocation.
  [[ $(env -i ./custom_op 2>&1) == "custom_op: aclrtMalloc"* ]] || fail "custom_op did not start"
else
  # That refusal is an op::Error, thrown in the client's code and caught in the library.
  expect "refused with: aclnnExpectedDeviation.*values" ./custom_op
fi

"${c99[@]}" "$sources/load.c" -o load -ldl
expect "alpha is 0.5" ./load libstdc++.so.6 "$lib/libopzero.so"
expect "alpha is 0.5" ./load "$lib/libopzero.so" libstdc++.so.6
for name in ascendcl nnopbase opapi acl_op_compiler hccl hcomm ge_runner graph acl_tdt_channel; do
  expect "alpha is 0.5" ./load "$lib/lib$name.so"
done

# set_env.sh, by a relative path with a space, twice, and with its variables unset or not.
"${c99[@]}" "$sources/add.c" -o add "-L$lib" -lascendcl
mv moved "moved again"
here="$(pwd -P)/moved again"
sourced='set -eu; . "moved again/set_env.sh"; . "moved again/set_env.sh"'
expect "^$flavor $sum$" bash -c "$sourced; ./add"
expect "^$here/lib64$" bash -c "$sourced; printenv LD_LIBRARY_PATH"
expect "^$here/lib64:/other$" LD_LIBRARY_PATH=/other bash -c "$sourced; printenv LD_LIBRARY_PATH"
expect "^$here$" ASCEND_TOOLKIT_HOME=/other bash -c "$sourced; printenv ASCEND_TOOLKIT_HOME"
# What torch_npu checks.
expect "" bash -c "$sourced; ls \"\$ASCEND_OPP_PATH\" \"\$ASCEND_HOME_PATH\"/{runtime,compiler}"
