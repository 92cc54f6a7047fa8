# Each target first installs the Debian and Python packages that it needs and that are missing. SETUP=no turns that off.
VENV ?= .venv
JOBS ?= $(shell nproc)
# For pytest or the benchmark, as in: make test ARGS="-k convert"
ARGS ?=
# For make install.
PREFIX ?= /usr/local

PYTHON = $(VENV)/bin/python
# The C++ tests of offloading find ONNX Runtime through the python3 on PATH.
in_venv = PATH="$(abspath $(VENV))/bin:$$PATH"
setup = $(if $(filter no,$(SETUP)),,@VENV=$(VENV) scripts/setup.sh $(1))
configure = cmake -S . -B $(1) -G Ninja --log-level=WARNING
with_python = -DBRINK_PYTHON=ON -DPython_EXECUTABLE=$(abspath $(PYTHON))
seed_tests = onnx_format ir tensorflow_formats extensions cli

.PHONY: brink python install deb wheel demo test test-peers test-install test-threads lint benchmark clean
.PHONY: provider test-integrations test-real-models test-old-openvino sanitized test-sanitized fuzz
.NOTPARALLEL:

brink:
	$(call setup,build)
	$(call configure,build) -DBRINK_CHECK_PASSES=OFF -DBRINK_PYTHON=OFF
	cmake --build build -j $(JOBS) --target brink brink_library brink_litert

python:
	$(call setup,build python)
	$(call configure,build) $(with_python)
	cmake --build build -j $(JOBS) --target brink_python brink_litert

install: brink
	cmake --install build --strip --prefix "$(PREFIX)"

deb: brink
	$(call setup,deb)
	cpack --config build/CPackConfig.cmake -B build/deb
	mkdir -p dist && mv build/deb/*.deb dist

# With the headers that build/ has, so that ccache has every object.
wheel:
	$(call setup,build python)
	CMAKE_BUILD_PARALLEL_LEVEL=$(JOBS) $(PYTHON) -m pip wheel -q --no-build-isolation --no-deps -w dist .

demo: brink
	$(call setup,demo)
	python3 examples/demo/demo.py build/bin/brink

test:
	$(call setup,build demo python test)
	$(call configure,build) -DBRINK_BUILD_TESTS=ON -DBRINK_CHECK_PASSES=ON $(with_python)
	cmake --build build -j $(JOBS)
	$(in_venv) ctest --test-dir build -j $(JOBS) --output-on-failure --no-tests=error
	$(PYTHON) -m pytest -q -n $(JOBS) --dist worksteal \
	  -m "not (peers or install or integrations or real_models or old_openvino)" $(ARGS)

test-peers:
	$(call setup,build demo python test peers)
	$(call configure,build) -DBRINK_CHECK_PASSES=ON $(with_python)
	cmake --build build -j $(JOBS) --target brink brink_python brink_litert
	$(PYTHON) -m pytest -q -n $(JOBS) --dist worksteal -m "peers and not real_models" $(ARGS)

test-install: deb wheel
	$(call setup,test)
	$(PYTHON) -m pytest -q -m install $(ARGS)

provider:
	$(call setup,build provider)
	$(call configure,build) -DBRINK_ONNXRUNTIME_PROVIDER=ON -DONNXRUNTIME_ROOT=$(CURDIR)/build-conda/provider
	cmake --build build -j $(JOBS) --target brink_onnxruntime

test-integrations: provider
	$(call setup,build python test torch)
	$(call configure,build) $(with_python)
	cmake --build build -j $(JOBS) --target brink brink_python
	$(PYTHON) -m pytest -q -m "not real_models" tests/python/dropin/test_onnxruntime_provider.py $(ARGS)
	build-conda/torch/bin/python -m pytest -q tests/python/dropin/test_torch.py $(ARGS)

# Models that the repository does not hold, from ../shared or $BRINK_SHARED. Without them this fails.
test-real-models: provider
	$(call setup,build demo python test peers benchmark examples)
	$(call configure,build) -DBRINK_BUILD_TESTS=ON -DBRINK_CHECK_PASSES=ON $(with_python)
	cmake --build build -j $(JOBS) --target brink brink_python brink_litert real_models_test
	build/bin/real_models_test
	$(PYTHON) -m pytest -q -n $(JOBS) --dist worksteal -m "real_models and not old_openvino" $(ARGS)

# Intel's releases of 2021 and 2022, each in a Python of its time, load what brink writes for them. Not part of CI.
test-old-openvino:
	$(call setup,build python test openvino-2021.4 openvino-2022.3)
	$(call configure,build) $(with_python)
	cmake --build build -j $(JOBS) --target brink brink_python
	$(PYTHON) -m pytest -q -n $(JOBS) --dist worksteal -m old_openvino $(ARGS)

test-threads:
	$(call setup,build test)
	$(call configure,build-threads) -DBRINK_BUILD_TESTS=ON -DBRINK_SANITIZE=thread -DCMAKE_BUILD_TYPE=Debug
	cmake --build build-threads -j $(JOBS) --target api_test
	$(in_venv) scripts/test_threads.sh $(CURDIR)/build-threads/bin/api_test

sanitized:
	$(call setup,build test sanitizers)
	$(call configure,build-sanitized) -DCMAKE_CXX_COMPILER=clang++-19 -DBRINK_BUILD_TESTS=ON -DBRINK_FUZZ=ON
	cmake --build build-sanitized -j $(JOBS) --target fuzzer fuzz_test api_test

test-sanitized: sanitized
	$(in_venv) ctest --test-dir build-sanitized -j $(JOBS) --output-on-failure --no-tests=error -R 'fuzz|api'

build-sanitized/seeds: | sanitized
	$(MAKE) test-peers ARGS="-m 'not (install or real_models or old_openvino)' --basetemp=$@.partial $(addprefix tests/python/,$(seed_tests))"
	mv $@.partial $@

fuzz: sanitized build-sanitized/seeds
	$(PYTHON) scripts/fuzz.py --jobs $(JOBS) --seeds build-sanitized/seeds $(ARGS)

lint:
	$(call setup,build python test lint)
	$(call configure,build) -DBRINK_BUILD_TESTS=ON $(with_python)
	VENV=$(VENV) JOBS=$(JOBS) scripts/lint.sh

benchmark: brink python
	$(call setup,benchmark)
	$(PYTHON) -m benchmarks $(ARGS)

clean:
	rm -rf build build-* dist
