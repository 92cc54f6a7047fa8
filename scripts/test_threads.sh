#!/usr/bin/env bash
# Runs the concurrent tests of an api_test that was built with ThreadSanitizer.
set -euo pipefail
cd "$(dirname "$0")/../tests"

# GCC 12's ThreadSanitizer cannot start under the address randomisation of newer kernels.
launcher=()
if setarch -R true 2>/dev/null; then launcher=(setarch -R); fi

filter='--gtest_filter=*Threads*:*Async*'
"${launcher[@]}" "$1" "$filter" --gtest_list_tests | grep '^  ' >/dev/null || { echo "no test matches $filter" >&2; exit 1; }
TSAN_OPTIONS=halt_on_error=1 "${launcher[@]}" "$1" "$filter"
