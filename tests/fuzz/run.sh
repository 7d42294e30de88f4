#!/bin/bash
# run.sh PROGRAM NAME RUNS: one fuzzer's short, seeded pass.
# With THIMBLE_FUZZ_SECONDS it runs that long instead, and keeps its corpus for the next time.
set -euo pipefail
readonly program=$1 name=$2 runs=$3
mkdir -p found
if [[ -n ${THIMBLE_FUZZ_SECONDS:-} ]]; then
  corpus=corpus/$name
  extent=("-max_total_time=$THIMBLE_FUZZ_SECONDS")
else
  corpus=$(mktemp --directory)
  trap 'rm -r "$corpus"' EXIT
  extent=(-seed=1 "-runs=$runs")
fi
# Coverage is to come from the tests alone. The command's warnings would flood the log.
LLVM_PROFILE_FILE=/dev/null "$program" "--target=$name" "$corpus" "${extent[@]}" -timeout=30 \
  -malloc_limit_mb=512 "-artifact_prefix=$PWD/found/$name-" -verbosity=0 -print_final_stats=1 2>&1 |
  grep --text --invert-match '^warning: '
