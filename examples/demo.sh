#!/usr/bin/env bash
# Shows a faulty program's report and its fixed twin's clean run. Usage: demo.sh BUILD_DIR
set -euo pipefail

bin="${1:?usage: demo.sh BUILD_DIR}/bin"

# Runs a program under gpucheck, and fails unless that ends with the expected status.
show() {
  local title="$1" expected="$2" program="$3" status=0
  shift 3
  printf '\n== %s\n$ gpucheck %s %s\n' "$title" "$program" "$*"
  "$bin/gpucheck" "$bin/$program" "$@" || status=$?
  if ((status != expected)); then
    echo "demo: $program ended with status $status, not $expected" >&2
    exit 1
  fi
}

show "A program that adds into memory that nothing wrote" 1 running_sum
show "Its fixed twin" 0 running_sum --fixed
