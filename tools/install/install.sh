#!/usr/bin/env bash
# Usage: install.sh INCLUDE_FOLDER LIBRARY_FOLDER PREFIX; //:install supplies the first two.
# The files for CMake, pkg-config and Bazel lie beside the first, in packages/.
set -euo pipefail

if [[ $# != 3 || -z $3 || $3 == -* ]]; then
  echo "usage: ./bazelw run [--config=FLAVOR] //:install -- PREFIX" >&2
  exit 2
fi
prefix=$(cd "${BUILD_WORKING_DIRECTORY:-.}" && mkdir -p "$3" && realpath "$3")

# Files are replaced rather than overwritten, since a running program may have them mapped.
copy() { cp -RL --remove-destination --no-preserve=mode "$1/." "$2"; }

copy "$1" "$prefix/include"
# Another flavor's libraries may be there.
rm -f "$prefix"/lib64/opzero/lib*.so*
copy "$2" "$prefix/lib64"
chmod +x "$prefix/lib64/libopzero.so" "$prefix"/lib64/opzero/lib*.so*
# The names that programs written for CANN link against.
for name in ascendcl nnopbase opapi acl_op_compiler; do
  ln -sf libopzero.so "$prefix/lib64/lib$name.so"
done
copy "${1%/*}/packages" "$prefix/share"
ln -sfn ../../../include ../../../lib64/libopzero.so "$prefix/share/opzero/bazel/"
echo "Installed opzero in $prefix"
