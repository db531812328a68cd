#!/usr/bin/env bash
# Sets up a Debian or Ubuntu machine: a toolchain if it has none, and .venv with the
# pinned dependencies. With --dev, also all that the tests need. Safe to run again.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
venv=$root/.venv
extra=${1:+[dev]}

fail() { echo "error: $*" >&2; exit 1; }

apt_get() {
  command -v apt-get >/dev/null || fail "there is no apt-get here. Install clang 19 or" \
    "22, and run 'pip install .'"
  local sudo= printed deadline=$((SECONDS + 900))
  [ "$(id -u)" = 0 ] || sudo=sudo
  # apt can wait for only some of its locks by itself.
  until printed=$($sudo env DEBIAN_FRONTEND=noninteractive LC_ALL=C apt-get -qq -y "$@" 2>&1); do
    [[ $printed = *"Could not get lock"* && $SECONDS -lt $deadline ]] || fail "$printed"
    [ -n "${waiting-}" ] || echo "Waiting up to 15 minutes for another apt to finish..." >&2
    waiting=1
    sleep 2
  done
}

is_offered() {
  [ -n "${updated-}" ] || { apt_get update && updated=1; }
  apt-cache show "$1" 2>/dev/null | grep -x "Package: $1" >/dev/null
}

install() {
  local package missing=()
  for package; do
    [ "$(dpkg-query -W -f='${db:Status-Status}' "$package" 2>/dev/null)" = installed ] ||
      missing+=("$package")
  done
  [ ${#missing[@]} -gt 0 ] || return 0
  for package in "${missing[@]}"; do
    is_offered "$package" || fail "apt does not offer $package. For LLVM's packages," \
      "add the repository at https://apt.llvm.org and run this again."
  done
  echo "Installing ${missing[*]}..." >&2
  apt_get install --no-install-recommends "${missing[@]}"
}

install_llvm() { install g++ "clang-$1" "lld-$1" "llvm-$1" "llvm-$1-dev"; }

set_up_toolchain() {
  local version
  if [ -n "$extra" ]; then
    install g++ {clang,lld,llvm}-{19,22} llvm-{19,22}-dev
    install binaryen binutils-arm-none-eabi ccache llvm-{19,22}-tools chromium chromium-driver \
      clang-format-22 cmake csmith libcsmith-dev libc++-22-dev-wasm32 \
      {libc6,libgcc-12}-dev-{arm64,armhf,i386,riscv64}-cross libclang-rt-22-dev-wasm32 \
      gcc-{aarch64-linux-gnu,arm-none-eabi,riscv64-unknown-elf} picolibc-arm-none-eabi \
      libstdc++-12-dev-arm64-cross make meson ninja-build openssl qemu-system-arm \
      qemu-system-misc qemu-user valgrind wasi-libc
    command -v node >/dev/null || install nodejs
    command -v cargo >/dev/null || install cargo-web
    return
  fi
  for version in 22 19; do
    if dpkg-query -s "clang-$version" >/dev/null 2>&1; then install_llvm $version; return; fi
  done
  # A clang from elsewhere is the user's choice; `compiler-opt doctor` examines it.
  version=$(clang -dumpversion 2>/dev/null || echo 0)
  [[ ${version%%.*} != @(19|22) ]] || return 0
  if is_offered clang-22; then install_llvm 22; else install_llvm 19; fi
}

create_venv() {
  rm -rf "$venv"
  python3.11 -m venv "$venv" >/dev/null 2>&1 && return
  if is_offered python3.11-venv; then
    install python3.11-venv
    /usr/bin/python3.11 -m venv --clear "$venv"
    return
  fi
  # Newer releases have dropped Python 3.11, which uv can download.
  install python3-venv ca-certificates
  local scratch
  scratch=$(mktemp -d)
  /usr/bin/python3 -m venv "$scratch"
  "$scratch/bin/pip" install -q uv
  rm -rf "$venv"
  "$scratch/bin/uv" venv --seed --python 3.11 "$venv"
  rm -rf "$scratch"
}

install_python_packages() {
  echo "Installing the Python packages into $venv..." >&2
  # The default mode adds 20 ms to each start of Python, and so to each launched compile.
  "$venv/bin/pip" install -q --disable-pip-version-check --config-settings editable_mode=compat \
    -c "$root/tools/constraints.txt" -e "$root$extra" >&2
  echo "$wanted" >"$stamp"
}

[ "${1---dev}" = --dev ] || fail "usage: $0 [--dev]"
exec 9<"$0" && flock 9 # Two set-ups at once would break each other.
stamp=$venv/installed$extra
wanted="$root $(cat "$root/setup.cfg" "$root/tools/constraints.txt" | sha256sum)"
if [ "$(cat "$stamp" 2>/dev/null)" != "$wanted" ]; then
  "$venv/bin/pip" --version >/dev/null 2>&1 || create_venv
  # pip and apt each keep one core busy. Neither is left running if the other fails.
  install_python_packages &
  pip=$!
  trap 'wait $pip' EXIT
fi
set_up_toolchain
[ -z "${pip-}" ] || { trap - EXIT && wait $pip; }
