#!/usr/bin/env bash
# Runs every check, the quick ones first, and fails if any did. `make lint` prepares what it needs.
set -uo pipefail
cd "$(dirname "$0")/.." || exit
bin=${VENV:-.venv}/bin

failed=()
check() {
  echo "== $1"
  "${@:2}" || failed+=("$1")
}
on_cpp_files() {
  local pattern=$1
  shift
  find include src cli integrations python examples tests -regex "$pattern" -print0 | xargs -0 -P "${JOBS:-$(nproc)}" "$@"
}
# Takes the units as the build compiles them, most of which are whole folders.
tidy() {
  sed -n 's/^ *"file": "\(.*\)",\?$/\1/p' build/compile_commands.json |
    xargs -d '\n' -P "${JOBS:-$(nproc)}" -n 1 clang-tidy-19 -p build --config-file=.clang-tidy --quiet
}

check layers "$bin/python" scripts/check_layers.py
check ruff "$bin/ruff" check --quiet
check "ruff format" "$bin/ruff" format --check --quiet
check mypy "$bin/mypy" --strict benchmarks examples python/brink scripts src
check clang-format on_cpp_files '.*\.\(h\|hpp\|c\|cpp\)' -n 50 clang-format-19 --dry-run --Werror
check clang-tidy tidy

if [ "${#failed[@]}" -gt 0 ]; then
  echo "Failed: ${failed[*]}" >&2
  exit 1
fi
