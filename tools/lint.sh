#!/bin/bash
# Checks the style of every source file, or of those named (relative to the top of the repository).
# shellcheck source=tools/scripts/common.sh
source "$(dirname "$(readlink -f "$0")")/scripts/common.sh"

[[ ${1:-} != -* ]] || usage 'tools/lint.sh [PATH...]'
tools/setup.sh lint
# clang-tidy needs the generated headers, and cannot read g++'s precompiled ones.
cmake --preset release -B build/lint -DCMAKE_DISABLE_PRECOMPILE_HEADERS=ON \
  -DTHIMBLE_BUILD_PYTHON=ON -DPython_EXECUTABLE="$venv/bin/python" >/dev/null
cmake --build build/lint --target thimble_schemas >/dev/null
sources=$(git ls-files --cached --others --exclude-standard -- "$@")
status=0

# over NAME FILES PATTERN COMMAND...: runs xargs COMMAND on the files that match.
over() {
  local name=$1 files
  files=$(grep -E "$3" <<<"$2") || return 0
  say "$name"
  xargs --delimiter='\n' "${@:4}" <<<"$files" || status=1
}

# Without a compile command, as for another architecture's file, clang-tidy can only guess.
# A file that is compiled in a batch is checked through that.
units=$(sed -n "s|^ *\"file\": \"$PWD/\(.*\)\",\?$|\1|p" build/lint/compile_commands.json)
compiled=$(
  grep /Unity/ <<<"$units" | xargs --delimiter='\n' grep -lF -e "$sources" || true
  grep -Fx -e "$sources" <<<"$units" || true
)

over clang-format "$sources" '\.(c|cpp|h|hpp|js)$' clang-format-14 --dry-run --Werror
over shellcheck "$sources" '\.sh$|^\.ci/run$' shellcheck --external-sources
over 'ruff check' "$sources" '\.pyi?$' "$venv/bin/ruff" check --quiet
over 'ruff format' "$sources" '\.pyi?$' "$venv/bin/ruff" format --quiet --diff
over mypy "$(grep -v ^tests/ <<<"$sources")" '\.pyi?$' "$venv/bin/mypy" --strict
# -fno-caret-diagnostics drops the count of warnings in other people's headers.
over clang-tidy "$compiled" '\.(cpp|cxx)$' --max-procs="$(nproc)" --max-args=1 \
  clang-tidy-22 --quiet -p build/lint --extra-arg=-Wno-error \
  --extra-arg=-Wno-unknown-warning-option --extra-arg=-fno-caret-diagnostics
exit "$status"
