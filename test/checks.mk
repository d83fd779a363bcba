# The targets that test, lint and measure laser. docs/development.md describes them.

PYTHON = PYTHONPATH=test .venv/bin/python
JOBS = $(if $(filter -j%,$(MAKEFLAGS)),,-j$(shell nproc))
SUBMAKE = $(MAKE) --no-print-directory

.PHONY: tools test test-answers test-arm64 test-crashes test-s3 test-upstream test-versions demo bench
.PHONY: test-jit-memory test-packages shards docs fuzz test-sqlsmith lint format unit regress server-tests tidy compile_commands.json

tools:
	@src/install/dependencies.sh build test

# A second make reads PGXS, which may have been missing when the first one started.
test: tools
	@$(SUBMAKE) $(JOBS) all unit
	@$(SUBMAKE) regress server-tests

demo: tools
	@$(SUBMAKE) -s $(JOBS) all
	@$(PYTHON) -m bench.demo $(if $(SF),--scale $(SF))

BENCHMARK = $(if $(filter crowd files oltp upkeep,$(SUITE)),bench.$(SUITE),\
	bench.run $(if $(SUITE),--suite $(SUITE)))
bench: tools
	$(if $(PEERS),@src/install/dependencies.sh peers)
	@$(SUBMAKE) -s $(JOBS) all
	@$(PYTHON) -m $(BENCHMARK) $(if $(SF),--scale $(SF)) $(OPTIONS)

shards: tools
	@$(SUBMAKE) -s $(JOBS) all
	@$(PYTHON) -m bench.shards $(if $(SF),--scale $(SF)) $(OPTIONS)

# What "make test" checks at a small scale, at the scale SF.
test-answers: tools
	@$(SUBMAKE) $(JOBS) all
	SF=$(or $(SF),1) $(PYTHON) -m pytest test/server/test_tpch.py test/server/test_tpcds.py

test-upstream: tools
	@$(SUBMAKE) $(JOBS) all
	@$(PYTHON) -m upstream.run $(OPTIONS)

# conda-forge has the object store; this takes micromamba.
test-s3: tools
	@[ -x build/seaweedfs/bin/weed ] || micromamba create -qy -p $(CURDIR)/build/seaweedfs \
		-c conda-forge seaweedfs
	PATH=$$PATH:$(CURDIR)/build/seaweedfs/bin $(PYTHON) -m pytest test/server/test_lake_s3.py

test-crashes: tools
	@$(SUBMAKE) $(JOBS) all
	@$(PYTHON) -m twins.run $(OPTIONS)

test-jit-memory: tools
	@$(SUBMAKE) $(JOBS) all
	JIT_QUERIES=$(or $(QUERIES),100000) $(PYTHON) -m pytest -s test/server/test_jit_memory.py

# This installs into the server itself, and so takes root.
test-packages: tools
	@src/install/dependencies.sh pgxn
	@$(SUBMAKE) dist deb
	RELEASE=$(RELEASE) $(PYTHON) -m pytest test/server/test_packages.py

# ASan and TSan do not run under qemu-user.
test-arm64:
	@src/install/dependencies.sh build arm64
	@$(SUBMAKE) $(JOBS) all unit-asan BUILD=build/arm64 COMMON=build/arm64/common \
		LLVM_CONFIG=none ARROW=none \
		CC=aarch64-linux-gnu-gcc AR=aarch64-linux-gnu-ar LAUNCH_asan=qemu-aarch64 \
		SANITIZE_asan='-static -fsanitize=undefined -fsanitize-undefined-trap-on-error'

# conda-forge has the servers that Debian lacks; this takes micromamba.
test-versions: tools
	@set -e; for version in $(or $(VERSIONS),15 16 17 18); do \
		echo "PostgreSQL $$version"; \
		pg_config=$$($(PYTHON) -m harness.versions $$version); \
		$(SUBMAKE) $(JOBS) PG_CONFIG=$$pg_config all; \
		UPGRADE_FROM=$$([ $$version = 15 ] || echo 15) \
			$(SUBMAKE) PG_CONFIG=$$pg_config regress server-tests; \
	done

fuzz: tools
	@$(SUBMAKE) $(JOBS) all
	@$(PYTHON) -m fuzz.run $(OPTIONS)

test-sqlsmith: tools
	@src/install/dependencies.sh sqlsmith
	@$(SUBMAKE) $(JOBS) all
	@$(PYTHON) -m fuzz.sqlsmith $(OPTIONS)

docs: tools
	@$(SUBMAKE) $(JOBS) all
	$(PYTHON) -m harness.function_docs

C_FILES = $(shell find src test $(wildcard llvm) -name '*.[ch]' -o -name '*.cc')
SHELL_FILES = .ci/run test/cluster $(shell find src test -name '*.sh') debian/maintainer-script.in

lint: tools
	@src/install/dependencies.sh lint
	@clang-format --dry-run --Werror $(C_FILES)
	shellcheck $(SHELL_FILES)
	$(PYTHON) -m ruff check -q test
	$(PYTHON) -m ruff format -q --check test
	$(PYTHON) -m mypy --config-file test/mypy.ini
	@$(SUBMAKE) $(JOBS) -k tidy

format: tools
	@clang-format -i $(C_FILES)
	$(PYTHON) -m ruff check -q --fix-only test
	$(PYTHON) -m ruff format -q test

ifneq ($(PGXS),)
regress:
	@test/cluster --name regress run $(SUBMAKE) installcheck || \
		{ cat $(BUILD)/regress/regression.diffs; false; }

# Each process has its own cluster, and takes whole files so that their data is loaded once.
IN_PARALLEL = -n auto --maxprocesses 4 --dist loadfile
server-tests: tools
	$(PYTHON) -m pytest $(or $(TESTS),test/server $(IN_PARALLEL))

# Every unit test runs under ASan and UBSan, and those named *_threads.c under TSan as well.
UNIT_SOURCES := $(filter-out $(if $(LLVM),,%/test_jit.c), \
	$(wildcard test/unit/test_$(or $(UNIT),*).c))
SUPPORT_asan := $(COMMON_SOURCES) $(JIT_SOURCES) \
	$(filter-out test/unit/test_%,$(wildcard test/unit/*.c))
SUPPORT_tsan := $(wildcard src/runtime/*.c) src/exec/loop_cache.c src/kernels/simd.c test/unit/check.c
SANITIZE_asan = -fsanitize=address,undefined -fno-sanitize-recover=all
SANITIZE_tsan = -fsanitize=thread

# TSan cannot cope with the address randomization of newer kernels.
LAUNCH_tsan = setarch -R

# $(call unit_rules,VARIANT,SOURCES)
define unit_rules
$(call variant,$(BUILD)/$1,-O1 -fno-omit-frame-pointer $(SANITIZE_$1))
$(BUILD)/$1/support.a: $(call objects,$(BUILD)/$1,$(SUPPORT_$1))
	@rm -f $$@ && $(AR) qcs $$@ $$^
$(BUILD)/$1/test_%: $(BUILD)/$1/test/unit/test_%.o $(BUILD)/$1/support.a
	@$(CC) $(SANITIZE_$1) $$^ $(ENGINE_LIBRARIES) -Wl,--as-needed $(LLVM_LIBRARIES) -o $$@
run-$1-%: $(BUILD)/$1/test_%
	@$(LAUNCH_$1) $$<
unit-$1: $(patsubst test/unit/test_%.c,run-$1-%,$2)
endef

$(eval $(call unit_rules,asan,$(UNIT_SOURCES)))
$(eval $(call unit_rules,tsan,$(filter %_threads.c,$(UNIT_SOURCES))))
unit: unit-asan unit-tsan

tidied = $(patsubst %.c,$(BUILD)/tidy/%.passed,$1)
tidy: $(call tidied,$(LOADER_SOURCES) $(ENGINE_SOURCES) $(JIT_SOURCES))

# The object stands for the headers that the source includes.
$(call tidied,$(COMMON_SOURCES)): $(BUILD)/tidy/%.passed: $(COMMON)/%.o
$(call tidied,$(LOADER_SOURCES) $(SERVER_SOURCES) $(JIT_SOURCES)): \
	$(BUILD)/tidy/%.passed: $(BUILD)/release/%.o
$(BUILD)/tidy/%.passed: %.c .clang-tidy
	@echo "  TIDY  $<"
	@clang-tidy --quiet $< -- $(call source_flags,$<) -fno-caret-diagnostics
	@mkdir -p $(@D) && touch $@

compile_command = {"directory": "$(CURDIR)", "file": "$1", \
	"command": "$(CC) $(subst \,\\\,$(call source_flags,$1)) -c $1"}
compile_commands.json:
	@$(file >$@,$(foreach source,$(filter %.c,$(C_FILES)),$(call compile_command,$(source)),))
	@sed -i 's/^/[/; s/,$$/]/' $@
endif
