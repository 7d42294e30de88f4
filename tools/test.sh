#!/bin/bash
# From a fresh clone to passing tests. Further arguments go to CTest or to pytest.
#   release    the suites that need no download (default)
#   sanitize   the same under AddressSanitizer and UndefinedBehaviorSanitizer
#   threads    many threads on one store, under ThreadSanitizer
#   reference  transformers, OpenAI's client and a browser; downloads PyTorch and real models
#   emulation  every kernel set, under QEMU and Bochs; needs an x86-64 machine
#   firmware   the Cortex-M55 library and its example, under QEMU
#   packages   the installed library, FetchContent and the .deb, from outside the checkout
# shellcheck source=tools/common.sh
source "$(dirname "$(readlink -f "$0")")/common.sh"

readonly suite=${1:-release}
case $suite in
  release | sanitize)
    tools/setup.sh "$suite" video
    build "$suite"
    ctest --preset "$suite" --parallel "$(nproc)" "${@:2}"
    ;;
  threads)
    tools/setup.sh threads
    build release thimble-convert make_tiny_checkpoint
    build threads store_stress
    build/release/tests/make_tiny_checkpoint build/threads/tiny
    build/release/bin/thimble-convert build/threads/tiny -o build/threads/tiny.thm --calibration none
    # g++ 12's sanitizer cannot start under the wider address randomization of recent kernels.
    unrandomized=(setarch --addr-no-randomize)
    "${unrandomized[@]}" true 2>/dev/null || unrandomized=()
    "${unrandomized[@]}" build/threads/bin/store_stress build/threads/tiny.thm
    ;;
  reference)
    tools/setup.sh release reference
    build release thimble_cli thimble-convert thimble-serve make_tiny_checkpoint
    "$venv/bin/python" -m pytest -ra tests/reference "${@:2}"
    ;;
  emulation)
    tools/setup.sh release aarch64 armhf-static emulation
    build release thimble_cli thimble-convert make_tiny_checkpoint probe probe_rom
    build aarch64 thimble_cli probe
    build armhf-static thimble_cli probe
    PYTHONDONTWRITEBYTECODE=1 pytest-3 -ra -p no:cacheprovider -n "$(nproc)" tests/emulation "${@:2}"
    ;;
  firmware)
    tools/setup.sh release cortex-m55
    build release thimble_cli thimble-convert make_tiny_checkpoint probe
    build cortex-m55
    PYTHONDONTWRITEBYTECODE=1 pytest-3 -ra -p no:cacheprovider tests/firmware "${@:2}"
    ;;
  packages)
    tools/setup.sh release packages
    build release thimble_shared thimble_manual make_tiny_checkpoint
    PYTHONDONTWRITEBYTECODE=1 pytest-3 -ra -p no:cacheprovider tests/packages "${@:2}"
    ;;
  *) usage 'tools/test.sh [release|sanitize|threads|reference|emulation|firmware|packages] [ARGUMENT...]' ;;
esac
