#!/bin/bash
# From a fresh clone to passing tests. Further arguments go to CTest or to pytest.
#   release    the suites that need no download (default)
#   sanitize   the same under AddressSanitizer and UndefinedBehaviorSanitizer
#   reference  comparisons with transformers; downloads PyTorch and a real model
#   emulation  every kernel set, under QEMU and Bochs; needs an x86-64 machine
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
  emulation)
    tools/setup.sh release aarch64 armhf-static emulation
    build release thimble_cli thimble-convert make_tiny_checkpoint probe probe_rom
    build aarch64 thimble_cli probe
    build armhf-static thimble_cli probe
    PYTHONDONTWRITEBYTECODE=1 pytest-3 -ra -p no:cacheprovider -n "$(nproc)" tests/emulation "${@:2}"
    ;;
  *) usage 'tools/test.sh [release|sanitize|reference|emulation] [ARGUMENT...]' ;;
esac
