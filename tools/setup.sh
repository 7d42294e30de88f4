#!/bin/bash
# Installs what a preset or a set of tools needs on Debian 12. What is already there is left alone.
# shellcheck source=tools/common.sh
source "$(dirname "$(readlink -f "$0")")/common.sh"

readonly synopsis='tools/setup.sh {PRESET|video|lint|reference|emulation}...'
readonly build_packages=(
  git
  ca-certificates cmake g++ ninja-build pkg-config
  flatbuffers-compiler libflatbuffers-dev liblz4-dev libxxhash-dev
  libcli11-dev libcurl4-openssl-dev libedit-dev libeigen3-dev libfmt-dev libmimalloc-dev
  libssl-dev libutf8proc-dev nlohmann-json3-dev
  libjpeg62-turbo-dev libpng-dev zlib1g-dev
  doctest-dev python3-pil python3-pytest
)
# What a cross build needs again for its own architecture: always, and unless it is static.
readonly target_libraries=(
  libfmt-dev liblz4-dev libjpeg62-turbo-dev libpng-dev zlib1g-dev
)
readonly shared_target_libraries=(libcurl4-openssl-dev libmimalloc-dev libssl-dev libutf8proc-dev)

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
  command -v dpkg-query >/dev/null || fail "this is not Debian; install the equivalents of: $*"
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
  "${apt[@]}" install --yes --no-remove --no-install-recommends "${missing[@]}" >/dev/null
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

# A copy of the requirements inside the venv records that they are met.
install_python() {
  [[ -z ${THIMBLE_VENV:-} ]] || return 0
  local requirements=tools/requirements-$1.txt stamp=$venv/requirements-$1.txt
  ! cmp --silent "$requirements" "$stamp" || return 0
  install_packages ca-certificates python3-venv
  say "Installing $requirements into $venv"
  [[ -x $venv/bin/pip ]] || /usr/bin/python3 -m venv "$venv"
  "$venv/bin/pip" install --quiet --no-compile --requirement "$requirements"
  cp "$requirements" "$stamp"
}

(($# > 0)) || usage "$synopsis"
for name in "$@"; do
  case $name in
    release | sanitize | threads | static) install_packages "${build_packages[@]}" ;;
    aarch64 | aarch64-static) install_cross "$name" arm64 aarch64-linux-gnu ;;
    armhf | armhf-static) install_cross "$name" armhf arm-linux-gnueabihf ;;
    video) install_packages ffmpeg ;;
    emulation) install_packages bochs bochs-term bochsbios vgabios llvm-19 qemu-user python3-pytest-xdist ;;
    lint)
      install_packages "${build_packages[@]}" clang-format-14 clang-tidy-14 shellcheck time
      install_python lint
      ;;
    reference)
      install_packages ffmpeg opencv-doc # For its photographs and its street video.
      install_python reference
      ;;
    *) usage "$synopsis" ;;
  esac
done
