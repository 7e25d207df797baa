#!/usr/bin/env bash
# Usage: stages_test.sh PYTHON MOCK_CASES
exec "$(realpath "$1")" -B tools/bundle/stages_test.py "$2"
