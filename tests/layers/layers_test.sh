#!/usr/bin/env bash
# Usage: layers_test.sh PYTHON PARTS NM
exec "$1" -I -B tests/layers/layers_test.py "${@:2}"
