#!/usr/bin/env bash
# Sets up this machine, shrinks an example that is built with LTO, GC and folding, and
# rebuilds it with the result. Arguments go to `compiler-opt shrink`.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
"$root/tools/setup.sh"
PATH=$root/.venv/bin:$PATH
clang=$(command -v clang-22 clang-19 clang | head -1 || true)
work=$(mktemp -d) && trap 'rm -rf "$work"' EXIT && cd "$work"

build=("$clang" --driver-mode=g++ -std=c++17 -Oz -flto -ffunction-sections -fdata-sections
  -fuse-ld=lld -Wl,--gc-sections,--icf=all,-O2 "$root"/compiler_opt/examples/ledger/*.cpp)
compiler-opt shrink --output_dir=small --clang="$clang" --max_minutes=1 \
  --check='"$PROGRAM"' "$@" -- "${build[@]}" -o before

flags() { compiler-opt flags --policy_path=small --clang="$clang" "$@"; }
eval '"${build[@]}"' "$(flags) $(flags --link)" -o after
cmp <(./before) <(./after) && echo "Rebuilt with those flags, it prints the same:"
size before after
