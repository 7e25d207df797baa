#!/usr/bin/env bash
# Usage: interface.sh ENVIRONMENT INCLUDE_FOLDER LIBRARY_FOLDER
# Prints what a compiled program can depend on, a fact to a line: exported symbols, the C functions'
# types, and the values of constants and the places of members in the C headers.
set -euo pipefail

tools=$1/bin/x86_64-conda-linux-gnu include=$2 library=$3/libopzero.so
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

(cd "$include" && find -L acl aclnn aclnnop hccl opzero -name '*.h') >"$scratch/headers"
sed 's/.*/#include "&"/' "$scratch/headers" >"$scratch/all.c"
compile() { "$tools-gcc" -std=c99 "-I$include" "$scratch/all.c" "$@"; }
compile -c -g -fno-eliminate-unused-debug-types -aux-info "$scratch/functions" -o "$scratch/all.o"

{
  sed 's/^/header /' "$scratch/headers"
  # Weak ones are inline, and a program has its own copy.
  "$tools-nm" --dynamic --defined-only "$library" |
    awk '$2 !~ /[WVu]/ && $3 !~ /^([Aa]cl|opz)/ { print "symbol", $3 }'
  "$tools-nm" --dynamic --defined-only --just-symbols "$library" >"$scratch/exported"
  sed -nE 's/.*\*\/ extern (.*\b([Aa]cl|Hccl|opz)\w+ \(.*);/\1/p' "$scratch/functions" |
    awk 'NR == FNR { exported[$0]; next }
      { name = $0; sub(/ \(.*/, "", name); sub(/.*[ *]/, "", name) }
      name in exported { print "function", $0 }' "$scratch/exported" -
  compile -E -dM | sed -nE 's/^#define ((ACL|HCCL|OPZ)\w+(\(.*\))? .+)/constant \1/p'
  "$tools-readelf" --debug-dump=info "$scratch/all.o" | awk '
    /DW_TAG_/ { tag = $NF }
    /DW_AT_name/ { name = $NF; if (tag ~ /structure_type/) type = name }
    /DW_TAG_structure_type/ { type = "" }
    /DW_AT_const_value/ && name ~ /^(ACL|HCCL|OPZ)/ { print "constant", name, $NF }
    /DW_AT_data_member_location/ && type ~ /^(acl|opz)/ { print "member", type "." name, $NF }'
} | LC_ALL=C sort -u
