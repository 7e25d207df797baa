#!/usr/bin/env bash
# Usage: write.sh PYTHON WHEEL DIR
# Writes the folder that tests and measures the cuda flavor on a machine with a GPU.
set -euo pipefail

limit_mib=48

if [[ $# != 3 || -z $3 || $3 == -* ]]; then
  echo "usage: ./bazelw run //tools:gpu_bundle -- DIR" >&2
  exit 2
fi
python=$(realpath "$1") wheel=$2
folder=$(cd "$BUILD_WORKING_DIRECTORY" && mkdir -p "$3" && realpath "$3")
if [[ -n $(ls -A "$folder") && ! (-e $folder/run.sh && -e $folder/commit) ]]; then
  echo "$folder is neither empty nor an earlier bundle" >&2
  exit 1
fi

rm -rf "${folder:?}"/{bin,python,bench,rows,logs,kernels,report.txt}
mkdir "$folder"/{bench,rows}
install -m 644 tests/opinfo/*.py "$folder/rows"
install -m 644 bench/*.py "$folder/bench"
install -m 644 tools/bundle/{jobs,processes,stages}.py tests/python/gpu_check.py "$folder"
"$python" -m zipfile -e "$wheel" "$folder/python"
install -m 755 tools/bundle/run.sh "$folder"
git -C "$BUILD_WORKSPACE_DIRECTORY" describe --always --dirty >"$folder/commit" 2>/dev/null ||
  echo unknown >"$folder/commit"

cp -RL --no-preserve=mode tools/bundle_binaries "$folder/bin"
chmod -R +x "$folder/bin"
cd "$folder"
# Each program holds the whole library, which xz stores about once. It packs the wheel's files
# tighter than zip does, too.
"$python" -m tarfile -c programs.tar.xz bin python
rm -r bin python

size=$(du -sm --apparent-size . | cut -f1)
if ((size >= limit_mib)); then
  echo "the bundle takes $size MiB, and must stay under $limit_mib" >&2
  exit 1
fi
echo "Wrote $size MiB. On a machine with a GPU, run $folder/run.sh"
