#!/usr/bin/env bash
# Writes the folder that tests and measures the cuda flavor on a machine with a GPU.
set -euo pipefail

limit_mib=48

if [[ $# != 1 || -z $1 || $1 == -* ]]; then
  echo "usage: ./bazelw run //tools:gpu_bundle -- DIR" >&2
  exit 2
fi
folder=$(cd "$BUILD_WORKING_DIRECTORY" && mkdir -p "$1" && realpath "$1")
if [[ -n $(ls -A "$folder") && ! -e $folder/bin/find_device ]]; then
  echo "$folder is neither empty nor an earlier bundle" >&2
  exit 1
fi

rm -rf "${folder:?}"/{bin,bench,report.txt}
mkdir "$folder/bench"
cp -RL --no-preserve=mode tools/bundle_binaries "$folder/bin"
chmod -R +x "$folder/bin"
install -m 644 bench/*.py "$folder/bench"
install -m 755 tools/bundle/run.sh "$folder"
git -C "$BUILD_WORKSPACE_DIRECTORY" describe --always --dirty >"$folder/commit" 2>/dev/null ||
  echo unknown >"$folder/commit"

size=$(du -sm --apparent-size "$folder/bin" | cut -f1)
if ((size >= limit_mib)); then
  echo "the bundle takes $size MiB, and must stay under $limit_mib" >&2
  exit 1
fi
echo "Wrote $size MiB. On a machine with a GPU, run $folder/run.sh"
