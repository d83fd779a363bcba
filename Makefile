# Builds and installs laser with PGXS. test/checks.mk has the targets that test and measure it.

EXTENSION = laser
DATA = $(wildcard src/laser--*.sql)
REGRESS = $(sort $(basename $(notdir $(wildcard sql/*.sql))))
REGRESS_OPTS = --load-extension=laser --outputdir=$(BUILD)/regress
EXTRA_CLEAN = build compile_commands.json

LASER_VERSION := $(shell sed -n "s/^default_version = '\(.*\)'/\1/p" laser.control)
LASER_BUILD ?= $(LASER_VERSION)
PG_CONFIG ?= pg_config
export PG_CONFIG LASER_BUILD

# PGXS sets this too, and would overrule the environment.
ifdef LLVM_CONFIG
override export LLVM_CONFIG := $(LLVM_CONFIG)
endif

.PHONY: all deps dist deb install-libraries uninstall-libraries FORCE
all:

deps:
	@src/install/dependencies.sh build

RELEASE = laser-$(LASER_VERSION)
RELEASE_CONTENTS = .ci .clang-format .clang-tidy LICENSE META.json Makefile README.md debian docs \
	expected laser.control llvm sql src test
copy_release = rm -rf $1 && mkdir -p $1 && \
	tar -c --exclude=__pycache__ --exclude='.*_cache' $(RELEASE_CONTENTS) | tar -xC $1

dist:
	$(call copy_release,build/dist/$(RELEASE))
	python3 -m zipfile -c build/$(RELEASE).zip build/dist/$(RELEASE)
	rm -rf build/dist

ARROW_WHEEL ?= .arrow/pyarrow
deb:
	@src/install/dependencies.sh build deb
	$(call copy_release,build/$(RELEASE))
	cd build/$(RELEASE) && pg_buildext updatecontrol && \
		MAKEFLAGS= ARROW_WHEEL=$(abspath $(ARROW_WHEEL)) dpkg-buildpackage -b --no-sign
	rm -rf build/$(RELEASE)

# Debian's client package has PGXS, but not the headers.
PGXS := $(if $(wildcard $(shell $(PG_CONFIG) --includedir-server 2>/dev/null)/postgres.h),\
	$(shell $(PG_CONFIG) --pgxs))
ifeq ($(PGXS),)
all install:
	@echo "PostgreSQL's server headers are missing: run 'make deps', or set PG_CONFIG." >&2; false
else
include $(PGXS)

# The engine's objects that do not depend on the server are built once for all versions.
BUILD = build/pg$(MAJORVERSION)
COMMON = build/common

# A newer compiler's warnings must not stop a user's build. Who runs the tests has a .venv.
WERROR ?= $(if $(wildcard .venv),-Werror)

# PGXS names the tools that built the server, which a binary distribution may not bring along.
ifeq ($(shell command -v $(firstword $(CC))),)
CC = cc
AR = ar
endif

# PGXS names the LLVM that the server's own JIT links. LLVM_CONFIG=none builds without LLVM.
LLVM := $(shell command -v $(or $(LLVM_CONFIG),llvm-config) || \
	$(if $(filter file,$(origin LLVM_CONFIG)),command -v llvm-config,true))
ifeq ($(LLVM)$(filter none,$(LLVM_CONFIG))$(MAKECMDGOALS),)
$(info There is no $(or $(LLVM_CONFIG),llvm-config), so laser is built without its JIT.)
endif
LLVM_FLAGS := $(if $(LLVM),-isystem $(shell $(LLVM) --includedir))
LLVM_LIBRARIES := $(if $(LLVM),$(shell $(LLVM) --ldflags --libs) \
	$(patsubst %,-Xlinker -rpath=%,$(filter-out /usr/lib%,$(shell $(LLVM) --libdir))))

# Arrow is the system's, or else the wheel that "make deps" has unpacked, whose libraries are then
# installed too. ARROW=none builds without Parquet and ORC.
ARROW_PACKAGES = 'parquet >= 27' arrow-s3
ARROW ?= $(shell pkg-config $(ARROW_PACKAGES) 2>/dev/null && echo system || \
	{ test -d $(ARROW_WHEEL) && echo wheel; })
ifeq ($(ARROW),system)
ARROW_FLAGS := $(shell pkg-config --cflags $(ARROW_PACKAGES))
ARROW_LIBRARIES := $(shell pkg-config --libs $(ARROW_PACKAGES))
else ifeq ($(ARROW),wheel)
ARROW_FILES := $(wildcard $(patsubst %,$(ARROW_WHEEL)/lib%.so.*,parquet arrow_s3 arrow))
ARROW_NOTICES := $(wildcard $(ARROW_WHEEL)-*.dist-info/licenses/*)
ARROW_FLAGS = -isystem $(ARROW_WHEEL)/include
ARROW_LIBRARIES = $(ARROW_FILES) '-Wl,-rpath,$$ORIGIN/arrow'
endif
LAKE_SOURCES := $(if $(ARROW_LIBRARIES),$(wildcard src/lake/arrow/*.cc))

LOADER_SOURCES := $(wildcard src/loader/*.c)
ENGINE_SOURCES := $(filter-out $(LOADER_SOURCES),$(sort $(shell find src -name '*.c')))
JIT_SOURCES := $(if $(LLVM),$(wildcard llvm/*.c))
SERVER_FREE = src/runtime/% src/exec/% src/kernels/% src/codec/% llvm/% test/%
COMMON_SOURCES := $(filter $(SERVER_FREE),$(ENGINE_SOURCES))
SERVER_SOURCES := $(filter-out $(SERVER_FREE),$(ENGINE_SOURCES))

SIMD_SETS := $(if $(findstring x86_64,$(shell $(CC) -dumpmachine)),avx2 avx512)
AVX2_FLAGS = -mavx2 -mbmi -mbmi2 -mpopcnt
SIMD_FLAGS_avx2 = -DSIMD_BUILD_AVX2 $(AVX2_FLAGS)
SIMD_FLAGS_avx512 = -DSIMD_BUILD_AVX512 $(AVX2_FLAGS) -mavx512f -mavx512bw -mavx512dq -mavx512vl

SERVER_FLAGS = -isystem $(includedir_server) $(filter-out -I. -I./,$(filter -I%,$(CPPFLAGS))) \
	-idirafter src/install/include -include bridge/compat.h

# $(call source_flags,FILE): what it takes to parse a source file.
source_flags = -std=gnu11 -D_GNU_SOURCE -Isrc -DLASER_VERSION=\"$(LASER_VERSION)\" \
	-Wall -Wextra -Wmissing-prototypes -Wno-unused-parameter -fwrapv -fno-strict-aliasing \
	$(if $(filter llvm/% test/%,$1),-I. $(LLVM_FLAGS)) \
	$(if $(filter $(SERVER_FREE),$1),,$(SERVER_FLAGS))
CODE_FLAGS = -g -pthread -fPIC -fvisibility=hidden -ffp-contract=off $(WERROR) $(COPT)
RELEASE_FLAGS = $(if $(filter %.simd.c,$<),-O3,-O2) -fno-math-errno
ENGINE_LIBRARIES = -pthread -lzstd -lm

# $(call objects,FOLDER,SOURCES): one object per source, and one more per instruction set.
objects = $(patsubst %.c,$1/%.o,$2) \
	$(foreach set,$(SIMD_SETS),$(patsubst %.c,$1/%.$(set).o,$(filter %.simd.c,$2)))

# A stamp changes with its text, so that what was built with other choices is built again.
STAMP_options = $(LASER_VERSION) $(COPT)
STAMP_server = $(includedir_server)
STAMP_llvm = $(LLVM)
%.stamp: FORCE
	@mkdir -p $(@D) && echo '$(STAMP_$(*F))' | cmp -s - $@ || echo '$(STAMP_$(*F))' >$@

# $(call object_rule,FOLDER,SUFFIX,FLAGS)
define object_rule
$1/%$2: %.c Makefile $1/options.stamp
	@mkdir -p $$(@D)
	@echo "  CC  $$@"
	@$(CC) $$(call source_flags,$$<) $3 $(CODE_FLAGS) -MMD -MP -c $$< -o $$@
endef

# $(call variant,FOLDER,FLAGS): the rules that compile the sources in one way.
variant = $(eval $(call object_rule,$1,.o,$2)) \
	$(foreach set,$(SIMD_SETS),$(eval $(call object_rule,$1,.$(set).o,$2 $(SIMD_FLAGS_$(set))))) \
	$(eval $(call objects,$1,$(JIT_SOURCES)): $1/llvm.stamp)

$(call variant,$(COMMON),$$(RELEASE_FLAGS))
$(call variant,$(BUILD)/release,$$(RELEASE_FLAGS))
$(call objects,$(BUILD)/release,$(LOADER_SOURCES) $(SERVER_SOURCES)): $(BUILD)/server.stamp
$(BUILD)/release/%.o: %.cc
	@mkdir -p $(@D)
	@echo "  CXX $@"
	@$(CC) -std=c++20 -Isrc $(ARROW_FLAGS) -Wall -Wextra $(CODE_FLAGS) -O1 -g1 -MMD -MP -c $< -o $@
-include $(shell find $(BUILD) $(COMMON) -name '*.d' 2>/dev/null)

LIBRARIES = $(BUILD)/laser.so $(BUILD)/engine.so $(if $(JIT_SOURCES),$(BUILD)/jit.so) \
	$(if $(LAKE_SOURCES),$(BUILD)/lake.so)
all: $(LIBRARIES)

$(BUILD)/laser.so: $(call objects,$(BUILD)/release,$(LOADER_SOURCES))
$(BUILD)/laser.so: LINKED = -lm
$(BUILD)/engine.so: $(call objects,$(BUILD)/release,$(SERVER_SOURCES))
$(BUILD)/engine.so: $(call objects,$(COMMON),$(COMMON_SOURCES))
$(BUILD)/engine.so: LINKED = $(ENGINE_LIBRARIES)
$(BUILD)/jit.so: $(call objects,$(BUILD)/release,$(JIT_SOURCES))
$(BUILD)/jit.so: LINKED = -pthread $(LLVM_LIBRARIES)
$(BUILD)/lake.so: $(LAKE_SOURCES:%.cc=$(BUILD)/release/%.o)
$(BUILD)/lake.so: LINKED = -pthread $(ARROW_LIBRARIES) -lstdc++
$(LIBRARIES):
	@echo "  LD  $@"
	@$(CC) -shared -Wl,-z,relro $(COPT) $^ $(LINKED) -o $@

install: install-libraries
install-libraries: $(LIBRARIES)
	src/install/libraries.sh '$(DESTDIR)$(pkglibdir)' "$$LASER_BUILD" $^ \
		$(ARROW_FILES) $(ARROW_NOTICES)

uninstall: uninstall-libraries
uninstall-libraries:
	rm -rf '$(DESTDIR)$(pkglibdir)/laser.so' '$(DESTDIR)$(pkglibdir)/laser'
	rm -f '$(DESTDIR)$(datadir)'/extension/laser--*.sql
endif

include test/checks.mk
