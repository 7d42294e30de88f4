#!/bin/bash
# Reports which lines of the library the last `tools/test.sh sanitize` ran, and fails if too few did.
# With files named, it shows them line by line.
# shellcheck source=tools/scripts/common.sh
source "$(dirname "$(readlink -f "$0")")/scripts/common.sh"

readonly least_percent=95 folder=build/sanitize
compgen -G "$folder/profiles/*.profraw" >/dev/null || usage 'tools/test.sh sanitize, then tools/coverage.sh [FILE...]'
llvm-profdata-22 merge --sparse --failure-mode=all "$folder"/profiles/*.profraw -o "$folder/merged.profdata"
# From the objects, so that code which no test links counts too.
mapfile -t inputs < <(find "$folder/CMakeFiles/thimble.dir" -name '*.o' -printf '--object=%p\n')
inputs+=("--instr-profile=$folder/merged.profdata")
(($# == 0)) || exec llvm-cov-22 show "${inputs[@]}" --show-instantiations=false --sources "$@"

llvm-cov-22 export "${inputs[@]}" --format=lcov --skip-functions --skip-branches \
  --sources platform arena format kernels runtime |
  awk -F '[:,]' -v root="$PWD/" -v least="$least_percent" '
    $1 == "SF" { file = substr($0, length("SF:" root) + 1) }
    $1 == "DA" { ++lines; if ($3 == 0) { ++missed; ++missed_in[file] } }
    END {
      for (file in missed_in) printf "%5d missed in %s\n", missed_in[file], file | "sort -rn | head -20"
      close("sort -rn | head -20")
      percent = lines > 0 ? 100 * (lines - missed) / lines : 0
      printf "%.1f%% of %d lines ran; it must be above %d%%\n", percent, lines, least
      exit percent <= least
    }'
