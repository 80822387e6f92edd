# Shortcuts for CMake. Pick another preset of CMakePresets.json with, say, `make test PRESET=cpu-only`.
PRESET ?= default
JOBS ?= $(shell nproc)
BUILD_DIR := $(if $(filter default,$(PRESET)),build,build-$(PRESET))

.PHONY: all configure deps demo test lint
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

lint: deps all
	tools/lint $(BUILD_DIR)
