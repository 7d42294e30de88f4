#!/bin/bash
# From a fresh clone to passing tests. Further arguments go to CTest or to pytest.
#   release    the suites that need no download (default)
#   sanitize   the same under the sanitizers, with a short pass of each fuzzer and the line coverage
#   fuzz       each fuzzer for ten minutes, or for THIMBLE_FUZZ_SECONDS
#   soak       random calls, for ten million tokens or [TOKENS [SEED]]
#   threads    many threads on one store, under ThreadSanitizer
#   reference  transformers, OpenAI's client and a browser; downloads PyTorch and real models
#   emulation  every kernel set, under QEMU and Bochs; needs an x86-64 machine
#   firmware   the Cortex-M55 library and its example, under QEMU
#   packages   the installed library, FetchContent and the .deb, from outside the checkout
#   python     the Python package, built inside the release build, and the docs' examples of it
#   wheel      the wheel and the git URL, each in a new environment; compiles everything twice more
#   newer      a few sources with g++ 14, and with newer releases of fmt and Boost
# shellcheck source=tools/scripts/common.sh
source "$(dirname "$(readlink -f "$0")")/scripts/common.sh"

readonly suite=${1:-release}
case $suite in
  release)
    tools/setup.sh release video
    build release
    ctest --preset release --parallel "$(nproc)" "${@:2}"
    ;;
  sanitize)
    tools/setup.sh sanitize video
    build sanitize
    rm -rf build/sanitize/profiles
    LLVM_PROFILE_FILE=$PWD/build/sanitize/profiles/%m.profraw ctest --preset sanitize --parallel "$(nproc)" "${@:2}"
    (($# > 1)) || tools/coverage.sh
    ;;
  fuzz)
    tools/setup.sh sanitize
    build sanitize fuzz
    export THIMBLE_FUZZ_SECONDS=${THIMBLE_FUZZ_SECONDS:-600}
    ctest --preset sanitize --parallel "$(nproc)" --timeout $((THIMBLE_FUZZ_SECONDS + 600)) -R fuzz_ "${@:2}"
    ;;
  soak)
    tools/setup.sh release
    build release soak
    build/release/tests/fuzz/soak "${2:-10000000}" "${@:3}"
    ;;
  threads)
    tools/setup.sh threads
    build release thimble-convert make_tiny_checkpoint
    build threads store_stress
    build/release/tests/make_tiny_checkpoint build/threads/tiny
    build/release/bin/thimble-convert build/threads/tiny -o build/threads/tiny.thm --calibration none
    # The sanitizer cannot always start under the wider address randomization of recent kernels.
    unrandomized=(setarch --addr-no-randomize)
    "${unrandomized[@]}" true 2>/dev/null || unrandomized=()
    "${unrandomized[@]}" build/threads/bin/store_stress build/threads/tiny.thm
    ;;
  reference)
    tools/setup.sh release reference
    build release thimble_cli thimble-convert thimble-serve make_tiny_checkpoint walk_schemas
    "$venv/bin/python" -m pytest -ra tests/reference "${@:2}"
    ;;
  emulation)
    tools/setup.sh release aarch64-static armhf emulation
    build release thimble_cli thimble-convert make_tiny_checkpoint probe probe_rom
    build aarch64-static thimble_cli probe
    build armhf thimble_cli thimble-convert thimble-serve probe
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
  python)
    tools/setup.sh python
    # Later builds must not depend on the venv. The module's objects stay for the next run.
    trap 'cmake --preset release -DTHIMBLE_BUILD_PYTHON=OFF >/dev/null' EXIT
    cmake --preset release -DTHIMBLE_BUILD_PYTHON=ON -DPython_EXECUTABLE="$venv/bin/python" >/dev/null
    build release thimble_python_package make_tiny_checkpoint
    rm -rf build/release/python
    cmake --install build/release --component python --prefix build/release/python >/dev/null
    export PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 # The venv may have the reference suite's.
    PYTHONPATH=$PWD/build/release/python THIMBLE_MAKE_TINY_CHECKPOINT=$PWD/build/release/tests/make_tiny_checkpoint \
      "$venv/bin/python" -m pytest -ra -p no:cacheprovider tests/python "${@:2}"
    ;;
  wheel)
    tools/setup.sh release
    build release make_tiny_checkpoint
    tools/package/release.sh wheel
    PYTHONDONTWRITEBYTECODE=1 THIMBLE_MAKE_TINY_CHECKPOINT=$PWD/build/release/tests/make_tiny_checkpoint \
      pytest-3 -ra -p no:cacheprovider tests/wheel "${@:2}"
    ;;
  newer)
    tools/setup.sh release newer
    build release thimble_schemas
    THIMBLE_NEWER=$cache/newer PYTHONDONTWRITEBYTECODE=1 pytest-3 -ra -p no:cacheprovider tests/systems "${@:2}"
    ;;
  *) usage 'tools/test.sh [release|sanitize|fuzz|soak|threads|reference|emulation|firmware|packages|python|wheel|newer] [ARGUMENT...]' ;;
esac
