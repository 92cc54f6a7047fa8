#!/usr/bin/env bash
# Cross-compiles into build-arm/, and runs the kernel tests and the real models under QEMU. That shows whether the Arm
# kernels are right, and nothing about their speed.
set -euo pipefail
cd "$(dirname "$0")/.."
build=$PWD/build-arm
shared=${BRINK_SHARED:-../shared}

# The Arm libraries are unpacked into the build folder, so the system needs no second architecture.
if [ ! -d "$build/libraries" ]; then
  mkdir -p "$build/apt/lists/partial"
  apt=(apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o APT::Sandbox::User="$(id -un)"
    -o Dir::State::lists="$build/apt/lists" -o Dir::State::status=/dev/null -o Dir::Cache="$build/apt")
  "${apt[@]}" update
  to_link=(libcpuinfo-dev libexif-dev libgif-dev libgtest-dev libjpeg62-turbo-dev libpng-dev libpugixml-dev
    libisal-dev libsnappy-dev libsndfile1-dev libzip-dev zlib1g-dev)
  to_load=(libbz2-1.0 libcpuinfo0 libexif12 libflac12 libmp3lame0 libmpg123-0 libogg0 libopus0 libsndfile1 libssl3
    libisal2 libsnappy1v5 libvorbis0a libvorbisenc2 libzip4 zlib1g)
  (cd "$build/apt" && "${apt[@]}" download "${to_link[@]}" "${to_load[@]}")
  for package in "$build"/apt/*.deb; do dpkg -x "$package" "$build/apt/unpacked"; done
  mv "$build/apt/unpacked" "$build/libraries"
fi

loaded=$build/libraries/usr/lib/aarch64-linux-gnu:$build/libraries/lib/aarch64-linux-gnu
cmake -S . -B "$build" -G Ninja --log-level=WARNING --toolchain cmake/aarch64.cmake -DBRINK_BUILD_TESTS=ON \
  -DCMAKE_PREFIX_PATH="$build/libraries/usr" -DCMAKE_CXX_FLAGS="-isystem $build/libraries/usr/include/aarch64-linux-gnu" \
  -DCMAKE_EXE_LINKER_FLAGS="-Wl,-rpath-link,$loaded"
emulate=(qemu-aarch64 -L /usr/aarch64-linux-gnu -E "LD_LIBRARY_PATH=$loaded")
cmake --build "$build" -j "${JOBS:-$(nproc)}" --target kernels_test devices_test
"${emulate[@]}" "$build/bin/kernels_test" --gtest_brief=1
"${emulate[@]}" "$build/bin/devices_test" --gtest_brief=1 --gtest_filter='Cpu*'

[ -d "$shared/corpus" ] || { echo "The real models have not run: there is no $shared/corpus." >&2; exit 0; }
cmake --build "$build" -j "${JOBS:-$(nproc)}" --target brink
printf '#!/bin/sh\nexec %s "%s" "$@"\n' "${emulate[*]}" "$build/bin/brink" >"$build/brink"
chmod +x "$build/brink"
"${VENV:-.venv}/bin/python" "$shared/tools/check_cases.py" "$shared/corpus" "$shared/pitfalls" --brink "$build/brink"
