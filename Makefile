PYTHON ?= python3
export VENV ?= .venv
BIN := $(VENV)/bin
BENCH_VENV := .venv-bench
SUITES ?=
C_SOURCES := $(shell find tensorcli/engine/csrc -type f)
BUILD_INPUTS := pyproject.toml setup.py engine_build.py $(C_SOURCES)
# Each install reuses the objects of those before it, and compiles only what has changed. These builds are for this
# machine, so they leave out the AVX-512 kernels if it is known that it cannot run them.
LACKS_AVX512 := $(shell grep -sL avx512vl /proc/cpuinfo)
BUILD_SETTINGS := TENSORCLI_OBJECTS=build/objects $(if $(LACKS_AVX512),TENSORCLI_AVX512=omit)

.PHONY: demo test lint bench sanitize check-compilers check-avx512 check-arm64 check-packages clean

demo: $(VENV)/installed
	$(BIN)/tensorcli info sample_data/weather.h5 --stats
	$(BIN)/tensorcli reduce max sample_data/scan.h5 --axes frame -o build/projection.png --time
	$(BIN)/tensorcli reduce mean,std sample_data/photos.npy --keep-axes -1 --bench

test: $(VENV)/installed-for-tests
	$(BIN)/pytest -q -n auto

lint: $(VENV)/installed-for-tests
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache
	$(BIN)/clang-format --dry-run -Werror $(C_SOURCES) tools/*.h

bench: $(BENCH_VENV)/installed
	$(BENCH_VENV)/bin/python -m benchmarks $(SUITES)

sanitize: $(VENV)/installed-for-tests
	tools/check-engine address
	tools/check-engine thread

check-compilers: $(VENV)/installed-for-tests
	tools/check-engine gcc
	tools/check-engine clang

check-avx512 check-arm64: check-%: $(VENV)/installed-for-tests
	tools/check-engine $*

check-packages: $(VENV)/installed-for-tests
	tools/check-packages

clean:
	rm -rf build dist $(VENV) $(BENCH_VENV) tensorcli/engine/*.so

%/bin/python:
	$(PYTHON) -m venv $*

$(VENV)/installed: $(BUILD_INPUTS) | $(BIN)/python
	@echo "Building the engine; this takes a minute or so."
	$(BUILD_SETTINGS) $(BIN)/python -m pip install --quiet --editable .
	@touch $@

$(VENV)/installed-for-tests: $(BUILD_INPUTS) | $(BIN)/python
	$(BUILD_SETTINGS) $(BIN)/python -m pip install --quiet --editable '.[test,lint]'
	@touch $@ $(VENV)/installed

$(BENCH_VENV)/installed: $(BUILD_INPUTS) benchmarks/requirements.txt | $(BENCH_VENV)/bin/python
	$(BUILD_SETTINGS) $(BENCH_VENV)/bin/python -m pip install --quiet --requirement benchmarks/requirements.txt --editable '.[cluster]'
	@touch $@
