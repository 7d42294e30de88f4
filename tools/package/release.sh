#!/bin/bash
# Builds what a release ships, or the parts that are named, into build/dist. Each part is started
# once, as a check. Build on the oldest system that the wheel and the .deb are to run on.
#   wheel    the Python package, for this machine's Python, with every library that it needs
#   deb      the programs and the library
#   static   one self-contained command for this machine's architecture
#   aarch64, armhf   the same, cross-compiled
# shellcheck source=tools/scripts/common.sh
source "$(dirname "$(readlink -f "$0")")/../scripts/common.sh"
shopt -s nullglob

readonly all_parts=(wheel deb static aarch64 armhf) dist=$PWD/build/dist
parts=("$@")
(($# > 0)) || parts=("${all_parts[@]}")
for part in "${parts[@]}"; do
  [[ " ${all_parts[*]} " == *" $part "* ]] ||
    usage 'tools/package/release.sh [wheel|deb|static|aarch64|armhf]...'
done

version=$(sed -n 's/^project(thimble VERSION \([0-9.]*\).*/\1/p' CMakeLists.txt)
work=$(mktemp --directory)
trap 'rm -r "$work"' EXIT

# expect_version COMMAND...
expect_version() {
  local said
  said=$("$@" --version)
  [[ $said == "thimble $version" ]] || {
    say "$* says '$said', and this is release $version"
    return 1
  }
}

# copy_notices FOLDER PACKAGE...
copy_notices() {
  local package
  for package in "${@:2}"; do
    cp "/usr/share/doc/$package/copyright" "$1/$package"
  done
}

# packages_needed_by FILE...: those of the shared libraries that they load.
packages_needed_by() {
  # dpkg knows a library by one of /lib and /usr/lib, whichever ldd says.
  ldd "$@" | sed -n 's|.* => /\(usr/\)\?\(lib/.*\) (0x.*|*/\2|p' | sort --unique |
    xargs --delimiter='\n' dpkg-query --search | cut --delimiter=: --fields=1 | sort --unique
}

make_wheel() {
  tools/setup.sh wheel dist
  "$venv/bin/pip" wheel --quiet --no-deps --wheel-dir "$work/plain" tools/python

  # auditwheel copies the libraries in, so their notices go in first.
  "$venv/bin/python" -m wheel unpack --dest "$work/unpacked" "$work"/plain/*.whl
  local package=$work/unpacked/thimble-$version/thimble needed
  needed=$(packages_needed_by "$package"/bin/* "$package"/_native*.so)
  # shellcheck disable=SC2086
  copy_notices "$package/notices" $needed
  "$venv/bin/python" -m wheel pack --dest-dir "$work/plain" "$package/.."
  PATH=$venv/bin:$PATH auditwheel repair --wheel-dir "$work/wheel" "$work"/plain/*.whl

  "$venv/bin/pip" install --quiet --no-deps --target "$work/trial" "$work"/wheel/*.whl
  PYTHONPATH=$work/trial expect_version "$venv/bin/python" -m thimble
  mv "$work"/wheel/*.whl "$dist"
}

make_deb() {
  tools/setup.sh release packages
  build release thimble_shared thimble_manual
  cpack --preset release -B "$work/deb"
  dpkg-deb --extract "$work"/deb/*.deb "$work/deb/trial"
  expect_version "$work/deb/trial/usr/bin/thimble"
  mv "$work"/deb/*.deb "$dist"
}

# make_static PRESET ARCHITECTURE [EMULATOR]
make_static() {
  local name=thimble-$version-linux-$2
  local installed=$work/$1 folder=$work/$name
  tools/setup.sh "$1" dist
  build "$1" thimble_cli
  # A cross build has no manual page.
  (($# > 2)) || build "$1" thimble_manual
  cmake --install "build/$1" --prefix "$installed" --strip >/dev/null

  mkdir "$folder"
  cp --recursive "$installed/bin/thimble" "$installed"/share/doc/thimble/* "$folder"
  copy_notices "$folder/notices" libc6 libstdc++6
  expect_version "${@:3}" "$folder/thimble"
  "${@:3}" "$folder/thimble" selfcheck
  tar --create --gzip --file "$work/$name.tar.gz" --directory "$work" --sort=name \
    --owner=0 --group=0 --numeric-owner "$name"
  mv "$work/$name.tar.gz" "$dist"
}

mkdir --parents "$dist"
for part in "${parts[@]}"; do
  say "Making $part"
  case $part in
    wheel) make_wheel ;;
    deb) make_deb ;;
    static) make_static static "$(uname --machine)" ;;
    aarch64) make_static aarch64-static aarch64 qemu-aarch64 ;;
    armhf) make_static armhf-static armhf qemu-arm ;;
  esac
  rm -rf "${work:?}"/*
done

cd "$dist"
sha256sum thimble[-_]"$version"[-_]* | tee SHA256SUMS
