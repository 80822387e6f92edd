# Shortcuts for CMake. Pick another preset of CMakePresets.json with, say, `make test PRESET=cpu-only`.
PRESET ?= default
JOBS ?= $(shell nproc)
BUILD_DIR := $(if $(filter default,$(PRESET)),build,build-$(PRESET))

.PHONY: all configure deps demo test test-sanitized lint package test-packages
.NOTPARALLEL:

all: configure
	cmake --build --preset $(PRESET) --parallel $(JOBS)

configure:
	cmake --preset $(PRESET)

deps:
	tools/install-deps

demo: deps configure
	cmake --build --preset $(PRESET) --parallel $(JOBS) --target demo_programs
	examples/demo.sh $(BUILD_DIR)

test: deps all
	ctest --preset $(PRESET) --parallel $(JOBS)

test-sanitized: deps configure
	cmake --build --preset $(PRESET) --parallel $(JOBS) --target sanitized_engine_tests

lint: deps all
	tools/lint $(BUILD_DIR)

package: deps
	CMAKE_BUILD_PARALLEL_LEVEL=$(JOBS) packaging/build

test-packages: package all
	tools/install-deps git man-db patchelf python3-venv
	CMAKE_BUILD_PARALLEL_LEVEL=$(JOBS) python3 -B tests/packages/packages_test.py
