#!/usr/bin/env bash
# Tests and measures opzero on this machine's GPU. --help lists the options.
exec "${OPZERO_PEER_PYTHON:-python3}" -B "$(dirname "$(realpath "$0")")/stages.py" "$@"
