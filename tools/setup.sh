#!/bin/bash
# Installs what a preset or a set of tools needs on Debian 12. What is already there is left alone.
# shellcheck source=tools/common.sh
source "$(dirname "$(readlink -f "$0")")/common.sh"

readonly synopsis='tools/setup.sh {release|sanitize|lint|reference}...'
readonly build_packages=(
  ca-certificates cmake g++ ninja-build pkg-config
  flatbuffers-compiler libflatbuffers-dev libxxhash-dev
  libcli11-dev libcurl4-openssl-dev libeigen3-dev libfmt-dev libmimalloc-dev libssl-dev
  libutf8proc-dev nlohmann-json3-dev
  doctest-dev python3-pytest
)

fail() {
  printf 'setup: %s\n' "$*" >&2
  exit 1
}

install_packages() {
  command -v dpkg-query >/dev/null || fail "this is not Debian; install the equivalents of: $*"
  local package missing=()
  for package in "$@"; do
    dpkg-query --show --showformat='${db:Status-Status}\n' "$package" 2>/dev/null |
      grep -qx installed || missing+=("$package")
  done
  ((${#missing[@]} > 0)) || return 0

  local apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300)
  if ((EUID != 0)); then
    command -v sudo >/dev/null || fail "ask an administrator to install: ${missing[*]}"
    apt=(sudo "--preserve-env=http_proxy,https_proxy,no_proxy" "${apt[@]}")
  fi
  say "Installing ${missing[*]}"
  "${apt[@]}" update || say "Some package lists could not be updated; trying the others"
  "${apt[@]}" install --yes --no-install-recommends "${missing[@]}" >/dev/null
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
    release | sanitize) install_packages "${build_packages[@]}" ;;
    lint)
      install_packages "${build_packages[@]}" clang-format-14 clang-tidy-14 git shellcheck
      install_python lint
      ;;
    reference) install_python reference ;;
    *) usage "$synopsis" ;;
  esac
done
