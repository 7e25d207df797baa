#!/usr/bin/env bash
# Prints the folder of the conda environment that a YAML file describes, creating it on first use.
set -euo pipefail

spec=$1
home=${OPZERO_TOOLS_DIR:-${XDG_CACHE_HOME:-$HOME/.cache}/opzero/tools}
prefix=$home/$(grep -v '^#' "$spec" | sha256sum | cut -c1-12)

create() {
  local manager
  manager=$(type -P micromamba mamba conda | head -n 1) || true
  if [[ -z $manager ]]; then
    echo "opzero: install micromamba, mamba or conda; one of them fetches the build tools" >&2
    exit 1
  fi
  echo "opzero: fetching the packages of $spec into $prefix" >&2
  rm -rf "$prefix"
  # With --quiet, micromamba would not say why it failed.
  if ! "$manager" env create --yes --prefix "$prefix" --file "$spec" &>"$prefix.log" 9>&-; then
    tail -n 30 "$prefix.log" >&2
    echo "opzero: $manager could not create the environment; its log is $prefix.log" >&2
    exit 1
  fi
  touch "$prefix/.complete"
}

if [[ ! -e $prefix/.complete ]]; then
  mkdir -p "$home"
  exec 9>"$prefix.lock"
  flock 9
  [[ -e $prefix/.complete ]] || create
fi
echo "$prefix"
