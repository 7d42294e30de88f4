#!/bin/bash
# Installs what a preset or a set of tools needs, on Debian or Ubuntu. What is there is left alone.
# shellcheck source=tools/scripts/common.sh
source "$(dirname "$(readlink -f "$0")")/scripts/common.sh"

readonly synopsis='tools/setup.sh {PRESET|video|wheel|python|dist|lint|newer|reference|emulation|packages}...'
readonly product_packages=(
  git
  ca-certificates cmake g++ ninja-build pkg-config
  flatbuffers-compiler libflatbuffers-dev liblz4-dev libxxhash-dev
  libboost-dev libcli11-dev libcurl4-openssl-dev libedit-dev libeigen3-dev libfmt-dev libmimalloc-dev
  libicu-dev libprotozero-dev libssl-dev libutf8proc-dev nlohmann-json3-dev
  libjpeg-dev libpng-dev libwebp-dev zlib1g-dev
)
readonly python_packages=(python3-dev python3-venv)
readonly build_packages=(
  "${product_packages[@]}" doctest-dev python3-jsonschema python3-numpy python3-pil python3-pytest
)
# What a cross build needs again for its own architecture: always, and unless it is static.
readonly target_libraries=(
  libfmt-dev libicu-dev liblz4-dev libjpeg-dev libpng-dev libwebp-dev zlib1g-dev
)
readonly shared_target_libraries=(
  libcurl4-openssl-dev libmimalloc-dev libssl-dev libutf8proc-dev
)

fail() {
  printf 'setup: %s\n' "$*" >&2
  exit 1
}

# as_root COMMAND...
as_root() {
  if ((EUID == 0)); then
    "$@"
  else
    command -v sudo >/dev/null || fail "ask an administrator to run: $*"
    sudo --preserve-env=http_proxy,https_proxy,no_proxy "$@"
  fi
}

install_packages() {
  command -v dpkg-query >/dev/null || fail "this is not Debian or Ubuntu; install the equivalents of: $*"
  local package missing=()
  for package in "$@"; do
    dpkg-query --show --showformat='${db:Status-Status}\n' "$package" 2>/dev/null |
      grep -qx installed || missing+=("$package")
  done
  ((${#missing[@]} > 0)) || return 0

  if ((EUID != 0)) && ! command -v sudo >/dev/null; then
    fail "ask an administrator to install: ${missing[*]}"
  fi
  local apt=(as_root env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300)
  say "Installing ${missing[*]}"
  "${apt[@]}" update || say "Some package lists could not be updated; trying the others"
  "${apt[@]}" install --yes --no-remove --no-install-recommends \
    -o APT::Keep-Downloaded-Packages=false "${missing[@]}" >/dev/null
}

# install_cross PRESET DEBIAN_ARCHITECTURE TRIPLE
install_cross() {
  local libraries=("${target_libraries[@]}") compiler=g++-$3
  [[ $1 == *-static ]] || libraries+=("${shared_target_libraries[@]}")
  install_packages "${build_packages[@]}"
  if [[ $(dpkg --print-architecture) == "$2" ]]; then
    compiler=g++
  elif ! dpkg --print-foreign-architectures | grep -qx "$2"; then
    as_root dpkg --add-architecture "$2"
  fi
  install_packages "$compiler" "${libraries[@]/%/:$2}"
}

# No package holds LZ4 for a bare-metal target, so CMake compiles Debian's source of it. The lists
# of sources are kept apart, and the system's own stay as they are.
fetch_lz4() (
  local folder=$cache/lz4 release work
  [[ ! -f $folder/lz4.c ]] || return 0
  say "Fetching LZ4's source into $folder"
  work=$(mktemp --directory)
  trap 'rm -r "$work"' EXIT
  cd "$work"
  mkdir -p lists/partial none "$folder"
  release=$(sed -n 's/^VERSION_CODENAME=//p' /etc/os-release)
  # shellcheck disable=SC2016
  apt-get indextargets --no-release-info --format 'deb-src $(REPO_URI) $(RELEASE) main' \
    "Release: $release" 'Component: main' | sort --unique >sources.list
  local apt=(apt-get -qq -o "Dir::Etc::SourceList=$work/sources.list" -o "Dir::Cache=$work"
    -o "Dir::Etc::SourceParts=$work/none" -o "Dir::State::Lists=$work/lists"
    -o "APT::Sandbox::User=$(id --user --name)")
  "${apt[@]}" update || say "Some source lists could not be updated; trying the others"
  "${apt[@]}" source --download-only lz4 >/dev/null || fail "cannot fetch Debian's source of lz4"
  tar --extract --file lz4_*.orig.tar.* --strip-components=1
  cp lib/{LICENSE,lz4.h,lz4.c} "$folder"
)

# A copy of the requirements inside the venv records that they are met.
install_python() {
  [[ -z ${THIMBLE_VENV:-} ]] || return 0
  local requirements=tools/requirements-$1.txt stamp=$venv/requirements-$1.txt
  ! cmp --silent "$requirements" "$stamp" || return 0
  install_packages ca-certificates python3-venv
  say "Installing $requirements into $venv"
  [[ -x $venv/bin/pip ]] || /usr/bin/python3 -m venv "$venv"
  "$venv/bin/pip" install --quiet --no-compile --no-cache-dir --requirement "$requirements"
  cp "$requirements" "$stamp"
}

# install_conda FOLDER ARGUMENT...
install_conda() {
  local folder=$cache/newer/$1
  [[ ! -f $folder/.installed ]] || return 0
  say "Installing ${*:2} into $folder"
  micromamba create --quiet --yes --prefix "$folder" --channel conda-forge "${@:2}"
  touch "$folder/.installed"
}

# Debian 13's compiler, Boost and fmt, and the next fmt. Without them the suite skips its tests.
install_newer() {
  if ! command -v micromamba >/dev/null; then
    say 'There is no micromamba, so the newer compiler is left out'
    return 0
  fi
  install_conda fmt-10 fmt=10
  install_conda fmt-11 fmt=11
  install_conda compiler "gxx_impl_linux-$(uname -m | sed s/x86_//)=14" libboost-headers=1.83
}

(($# > 0)) || usage "$synopsis"
for name in "$@"; do
  case $name in
    release | static) install_packages "${build_packages[@]}" ;;
    sanitize | threads) install_packages "${build_packages[@]}" clang-22 libclang-rt-22-dev llvm-22 ;;
    aarch64 | aarch64-static) install_cross "$name" arm64 aarch64-linux-gnu ;;
    armhf | armhf-static) install_cross "$name" armhf arm-linux-gnueabihf ;;
    video) install_packages ffmpeg ;;
    cortex-m55)
      install_packages "${build_packages[@]}" gcc-arm-none-eabi libnewlib-arm-none-eabi \
        libstdc++-arm-none-eabi-newlib qemu-system-arm xz-utils
      fetch_lz4
      ;;
    wheel) install_packages "${product_packages[@]}" "${python_packages[@]}" ;;
    python)
      install_packages "${build_packages[@]}" "${python_packages[@]}"
      install_python python
      ;;
    dist)
      install_packages qemu-user
      install_python dist
      ;;
    newer) install_newer ;;
    packages) install_packages dpkg-dev file groff-base ;;
    emulation) install_packages bochs bochs-term bochsbios vgabios llvm-19 qemu-user python3-pytest-xdist ;;
    lint)
      install_packages "${build_packages[@]}" "${python_packages[@]}" clang-format-14 clang-tidy-22 \
        shellcheck time
      install_python lint
      ;;
    reference)
      # opencv-doc has photographs and a street video.
      install_packages chromium chromium-driver ffmpeg opencv-doc
      install_python reference
      ;;
    *) usage "$synopsis" ;;
  esac
done
