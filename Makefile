# Builds and installs visdev as a C library. docs/installing.md describes the targets and the variables.

PREFIX ?= /usr/local
DESTDIR ?=
# Relative to PREFIX, as in lib64 or lib/x86_64-linux-gnu.
LIBDIR ?= lib

CARGO ?= cargo
CARGO_BUILD ?= build
OBJCOPY ?= objcopy
# Loading libgcc_s, for its unwinder alone, would take half as long as making a list does.
UNWINDER ?= -static-libgcc
# With GNU ld on x86, the loader then makes two mappings in place of four.
FEW_MAPPINGS ?= -Wl,-z,noseparate-code
# A Rust target triple, for a cross build. CC, LD, AR and OBJCOPY must then be that target's.
TARGET ?=
# For cargo-zigbuild: the oldest glibc to run on.
GLIBC ?=
TARGET_DIR ?= $(or $(CARGO_TARGET_DIR),target)

VERSION := $(shell sed -n 's/^version = "\(.*\)"/\1/p' Cargo.toml)
MAJOR := $(firstword $(subst ., ,$(VERSION)))
EXPORTS := $(shell sed -n 's/^ *\(visdev_[a-z0-9_]*\);/\1/p' packaging/exports.map)
SOURCES := Cargo.toml Cargo.lock build.rs $(shell find src/ -name '*.rs')

# The library has features and a crate type of its own, so it is kept apart from what a plain `cargo build` makes.
BUILD := $(TARGET_DIR)/c$(if $(TARGET),-$(TARGET))
CARGO_FLAGS := --release --locked $(if $(TARGET),--target $(TARGET)$(if $(GLIBC),.$(GLIBC)))
RAW_ARCHIVE := $(BUILD)/cargo/$(TARGET)/release/libvisdev.a
PROGRAM := $(BUILD)/visdev
SHARED := libvisdev.so.$(VERSION)

# The way from LIBDIR back to PREFIX.
UP := $(shell echo '$(LIBDIR)' | sed 's|/*$$||; s|[^/][^/]*|..|g')
FILL_IN := sed 's|@VERSION@|$(VERSION)|; s|@MAJOR@|$(MAJOR)|; s|@UP@|$(UP)|'

.PHONY: all install uninstall dist wheel source stage bench fuzz generated live-nvidia live-amd live-intel live-sycl clean
.DELETE_ON_ERROR:

all: $(PROGRAM) $(BUILD)/$(SHARED) $(BUILD)/libvisdev.a

# The program starts once for every rank, so a native one has the unwinder linked in too. It is copied, since
# a later `cargo build` or `pip install` would replace it with one that has not.
$(PROGRAM): $(SOURCES)
ifeq ($(TARGET)$(UNWINDER),-static-libgcc)
	$(CARGO) rustc $(CARGO_FLAGS) --bin visdev --target-dir $(TARGET_DIR) -- -l static:-bundle=gcc_eh
else
	$(CARGO) $(CARGO_BUILD) $(CARGO_FLAGS) --bin visdev --target-dir $(TARGET_DIR)
endif
	install -D $(TARGET_DIR)/$(TARGET)/release/visdev $@

$(RAW_ARCHIVE): $(SOURCES) Makefile
	$(CARGO) rustc $(CARGO_FLAGS) --lib --crate-type staticlib --no-default-features --features capi,topology-file \
	    --target-dir $(BUILD)/cargo
	@touch $@

# Rust's own archive defines cbrt, fmod and the like, which would replace the host's, and clashes with other Rust
# archives. So it becomes one object in which only our symbols are global.
$(BUILD)/visdev.o: $(RAW_ARCHIVE) packaging/exports.map
	@printf '%s\n' $(EXPORTS) > $(BUILD)/exports.txt
	$(LD) -r --gc-sections $$(sed 's/^/-u /' $(BUILD)/exports.txt) -o $@ $(RAW_ARCHIVE)
	$(OBJCOPY) --keep-global-symbols=$(BUILD)/exports.txt -R .llvmbc -R .llvmcmd -R .group --strip-unneeded $@

$(BUILD)/libvisdev.a: $(BUILD)/visdev.o
	rm -f $@
	$(AR) rcsD $@ $<

# Linked by the C compiler, since rustc cannot version symbols and would pass a SONAME on to dependent crates.
# C's start files have nothing to do here, and the loader would search every library for the four symbols they lack.
$(BUILD)/$(SHARED): $(BUILD)/visdev.o packaging/exports.map
	$(CC) $(LDFLAGS) -shared -nostartfiles -s -o $@ $< -Wl,-soname,libvisdev.so.$(MAJOR) -Wl,--version-script=packaging/exports.map \
	    -Wl,--gc-sections -Wl,-z,defs -Wl,-z,relro -Wl,-z,now -Wl,--as-needed $(FEW_MAPPINGS) $(UNWINDER) \
	    -lpthread -ldl -lrt -lm

ROOT = $(DESTDIR)$(PREFIX)
LIB = $(ROOT)/$(LIBDIR)
HEADERS := $(wildcard include/*)
EXAMPLES := $(wildcard $(addprefix c_examples/*.,c cpp f90 txt) python/examples/*.py)
SHARE := $(shell cd packaging/share 2>/dev/null && find . -type f | sed 's|^\./||')

install: all
	@case '$(LIBDIR)' in /*) echo 'LIBDIR must be relative to PREFIX' >&2; exit 2;; esac
	install -d "$(ROOT)/bin" "$(ROOT)/include" "$(LIB)/pkgconfig" "$(LIB)/cmake/visdev" "$(ROOT)/share/doc/visdev/docs"
	install -m 755 $(PROGRAM) packaging/visdev-mps "$(ROOT)/bin/"
	install -m 644 $(HEADERS) "$(ROOT)/include/"
	install -m 755 $(BUILD)/$(SHARED) "$(LIB)/"
	ln -sf $(SHARED) "$(LIB)/libvisdev.so.$(MAJOR)"
	ln -sf libvisdev.so.$(MAJOR) "$(LIB)/libvisdev.so"
	install -m 644 $(BUILD)/libvisdev.a "$(LIB)/"
	$(FILL_IN) packaging/visdev.pc.in | install -m 644 /dev/stdin "$(LIB)/pkgconfig/visdev.pc"
	for name in visdev-config visdev-config-version; do \
	    $(FILL_IN) packaging/$$name.cmake.in | install -m 644 /dev/stdin "$(LIB)/cmake/visdev/$$name.cmake" || exit; done
	@for file in $(SHARE); do install -D -m 644 packaging/share/$$file "$(ROOT)/share/$$file" || exit; done
	install -m 644 README.md CHANGELOG.md CONTRIBUTING.md LICENSE-APACHE LICENSE-MIT "$(ROOT)/share/doc/visdev/"
	install -m 644 docs/*.md docs/*.svg "$(ROOT)/share/doc/visdev/docs/"
# The manual links to the examples and to the headers.
	@for file in $(EXAMPLES); do install -D -m 644 $$file "$(ROOT)/share/doc/visdev/$$file" || exit; done
	ln -sfn ../../../include "$(ROOT)/share/doc/visdev/include"

uninstall:
	rm -f "$(ROOT)/bin/visdev" "$(ROOT)/bin/visdev-mps" $(HEADERS:%="$(ROOT)/%") "$(LIB)/pkgconfig/visdev.pc"
	rm -f "$(LIB)/$(SHARED)" "$(LIB)/libvisdev.so.$(MAJOR)" "$(LIB)/libvisdev.so" "$(LIB)/libvisdev.a"
	rm -rf "$(LIB)/cmake/visdev" "$(ROOT)/share/doc/visdev"
	@for file in $(SHARE); do rm -f "$(ROOT)/share/$$file"; done

dist:
	packaging/dist $(VERSION)

wheel:
	packaging/wheel $(if $(TARGET),$(firstword $(subst -, ,$(TARGET))),$$(uname -m))

source:
	packaging/source $(VERSION)

# The benchmark and the live comparisons run on an installed copy, with the real runtimes of tests/oracles.
STAGE := $(abspath $(TARGET_DIR))/stage
export NVIDIA_ORACLE_DIR ?= $(abspath $(TARGET_DIR))/oracles/nvidia
export AMD_ORACLE_DIR ?= $(abspath $(TARGET_DIR))/oracles/amd
export ZESIM_HOME ?= $(abspath $(TARGET_DIR))/oracles/intel
export SYCL_ORACLE_DIR ?= $(abspath $(TARGET_DIR))/oracles/sycl
VENV := $(abspath $(TARGET_DIR))/bench-python
COMPARE := tests/live/compare $(STAGE)/bin/visdev

stage: all
	$(MAKE) install PREFIX=$(STAGE) DESTDIR= LIBDIR=lib > /dev/null

# Version 1.2.0, from the git history, is the baseline of a plain open.
RELEASED := $(abspath $(TARGET_DIR))/released
$(RELEASED)/lib/libvisdev.so:
	mkdir -p $(RELEASED)/source
	git archive 764cb9f | tar -x -C $(RELEASED)/source
	$(MAKE) -C $(RELEASED)/source install PREFIX=$(RELEASED) DESTDIR= LIBDIR=lib TARGET_DIR=target > /dev/null

bench: stage $(RELEASED)/lib/libvisdev.so
	-tests/oracles/amd/setup "$(AMD_ORACLE_DIR)"
	-tests/oracles/nvidia/setup "$(NVIDIA_ORACLE_DIR)" 550
	python3 -m venv --clear $(VENV)
	$(VENV)/bin/pip install --quiet .
# What pip brings along would slow Python's own start, which is the baseline.
	$(VENV)/bin/pip uninstall --quiet --yes setuptools pip
	tests/benches/run $(STAGE)/bin/visdev $(STAGE)/lib/libvisdev.so $(VENV)/bin/python $(RELEASED)/lib/libvisdev.so

live-nvidia: stage
	tests/oracles/nvidia/setup "$(NVIDIA_ORACLE_DIR)" 595 575 550 535
	NVIDIA_ORACLE_VERSION=595 $(COMPARE) nvidia 2500
	for version in 575 550 535; do NVIDIA_ORACLE_VERSION=$$version $(COMPARE) nvidia 500 || exit; done
	for suite in libcuda sick-nodes links fallback; do tests/system/$$suite $(STAGE) || exit; done

live-amd: stage
	tests/oracles/amd/setup "$(AMD_ORACLE_DIR)"
	$(COMPARE) amd 2000
	tests/system/rocm $(STAGE)

live-intel: stage
	tests/oracles/intel/setup "$(ZESIM_HOME)"
	$(COMPARE) intel 2000
	tests/system/level-zero $(STAGE)

live-sycl: stage
	tests/oracles/intel/setup "$(ZESIM_HOME)"
	tests/oracles/sycl/setup "$(SYCL_ORACLE_DIR)"
	$(COMPARE) sycl 2000
	tests/system/sycl $(STAGE)

fuzz:
	tests/fuzz/run

# Rewrites the committed header, man pages, completions and pictures.
generated:
	VISDEV_REGENERATE=1 $(CARGO) test --all-features --lib --test generated

clean:
	$(CARGO) clean --target-dir $(TARGET_DIR)
	rm -rf build dist python/*.egg-info
