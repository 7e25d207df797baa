#!/usr/bin/env bash
# Usage: carry_ucc.sh ENVIRONMENT FOLDER SETTINGS LIBRARY...
# Writes what a prefix's lib64 holds of UCC and UCX. They find their modules and settings from their
# own folder, and get names of ours, so that they neither take nor give way to a client's copies.
set -euo pipefail

PATH=$1/bin:$PATH
folder=$2 settings=$3
shift 3
install -D -m 644 "$settings" "$folder/etc/ucx/ucx.conf"
install -D -m 644 "${settings%/*}/ucc.conf" "$folder/share/ucc.conf"
mkdir -p "$folder/opzero/ucc"

for library in "$@"; do
  name=${library##*/}
  if [[ $name == libucc_* ]]; then copy=$folder/opzero/ucc/$name; else copy=$folder/opzero/libopzero-${name#lib}; fi
  x86_64-conda-linux-gnu-strip --strip-unneeded -o "$copy" "$library"
  chmod 755 "$copy"
  patchelf --set-soname "${copy##*/}" "$copy"
  for needed in $(patchelf --print-needed "$copy" | grep '^libuc'); do
    patchelf --replace-needed "$needed" "libopzero-${needed#lib}" "$copy"
  done
done
