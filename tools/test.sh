#!/bin/bash
# From a fresh clone to passing tests. Further arguments go to CTest or to pytest.
#   release    the suites that need no download (default)
#   sanitize   the same under AddressSanitizer and UndefinedBehaviorSanitizer
#   reference  comparisons with transformers; downloads PyTorch and a real model
# shellcheck source=tools/common.sh
source "$(dirname "$(readlink -f "$0")")/common.sh"

readonly suite=${1:-release}
case $suite in
  release | sanitize)
    tools/setup.sh "$suite"
    build "$suite"
    ctest --preset "$suite" --parallel "$(nproc)" "${@:2}"
    ;;
  reference)
    tools/setup.sh release reference
    build release thimble_cli thimble-convert
    "$venv/bin/python" -m pytest -ra tests/reference "${@:2}"
    ;;
  *) usage 'tools/test.sh [release|sanitize|reference] [ARGUMENT...]' ;;
esac
