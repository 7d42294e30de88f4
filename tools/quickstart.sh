#!/bin/bash
# From a fresh clone to an answer: installs, builds, fetches and converts whatever is missing.
# shellcheck source=tools/scripts/common.sh
source "$(dirname "$(readlink -f "$0")")/scripts/common.sh"

[[ ${1:-} != -h && ${1:-} != --help ]] || usage 'tools/quickstart.sh [PROMPT]'
readonly prompt=${*:-Why is the sky blue?}
readonly thimble=build/release/bin/thimble model=hf:HuggingFaceTB/SmolLM2-135M-Instruct

# Only the answer goes to standard output.
{
  tools/setup.sh release
  # A newer compiler's warnings must not stop a user.
  [[ -f build/release/build.ninja ]] || cmake --preset release -DTHIMBLE_WARNINGS_AS_ERRORS=OFF
  build release thimble_cli thimble-convert thimble-serve
  cached=$("$thimble" models --add "$model")
  # For the guides that need a file, such as that on firmware.
  "$thimble" info build/smol.thm &>/dev/null || cp --remove-destination "$cached" build/smol.thm
} >&2

say "$prompt"
exec "$thimble" run "$model" -p "$prompt"
