# make          build/redoubt, and build/redoubt-main which it runs
# make install  into PREFIX (/usr/local), beneath DESTDIR; `make uninstall` takes it out again
# make extension     JupyterLab's extension, which takes Node; `make install` then includes it
# make deb wheel     the packages, in build/dist; the second also makes the source archive
# make demo     run notebooks/tour.ipynb through a Jupyter client
# make test     unit, end-to-end and containment tests, on the system's Python
# make lint     formatters, linters and the type checker; `make format` applies the formatters
# make test-long test-slow test-conda test-mcp test-packages test-cluster test-backends
#      test-sanitize test-guest fuzz     the slow suites
# make bench    speed beside the peers; also bench-state, bench-backends and bench-cluster
#
# All but the first two fetch what they lack, through tools/install-deps and tools/conda-env.

BUILD ?= build
PREFIX ?= /usr/local
CFLAGS ?= -O2 -g
SYSTEM_PYTHON ?= /usr/bin/python3
CONDA_ENV ?= build/conda
PEERS_ENV ?= build/peers
INSTALLERS_ENV ?= build/installers
NODES_ENV ?= build/ray
NODE_FOLDER ?= build/node
TESTS ?= tests/e2e tests/commands tests/containment tests/mcp tests/api
MARKS ?= not slow
# `make test` passes over these, unless TESTS names them.
LONG_TESTS ?= $(patsubst %,tests/e2e/test_%.py,checkpoints dependencies healing held_by_libraries \
	journal library_state active_output clients lifetime open_files passwords packages pythons recovery retention shared_state state_lost threads undo vscode) \
	$(patsubst %,tests/commands/test_%.py,pool random_projects repair) \
	$(patsubst %,tests/api/test_%.py,commands examples fork_memory forks pausing session snapshots templates tools values)
# `make test-conda` passes over these in the same way, since the Python makes no difference to them.
KERNEL_TESTS ?= $(patsubst %,tests/e2e/test_%.py,bad_input cli clients file_undo gpu healing journal \
	lifetime limits network retention review rewinding shared_state) \
	$(patsubst %,tests/api/test_%.py,async examples forks map pausing snapshots)
STACK_TESTS ?= tests/stack tests/browser
FUZZ_SECONDS ?= 10
JOBS := $(shell nproc)

# What packages set for `make install`.
PROGRAM = $(PREFIX)/bin/redoubt
STRIP = :
ZSH_FOLDER = site-functions
# If set, the kernel takes the Python that it is installed with over the active environment's.
OWN_PYTHON =
INSTALLED_PROGRAMS = "$(DESTDIR)$(PREFIX)/bin/redoubt" "$(DESTDIR)$(PREFIX)/bin/redoubt-main"
# If set, the programs look for their libraries in PREFIX/lib/redoubt first.
BUNDLED =
LINKED = $(BUILD)$(if $(BUNDLED),/bundled)
SHARE = $(DESTDIR)$(PREFIX)/share

PACKAGES := libzmq jansson libcrypto libmd libseccomp libcgroup gumbo libcmark-gfm
WARNINGS := -Wall -Wextra -Wshadow -Wformat=2 -Wstrict-prototypes -Wmissing-prototypes -Wvla \
	$(if $(CI),-Werror)
HARDENING := -fPIE -fstack-protector-strong -fstack-clash-protection \
	$(if $(filter x86_64,$(shell uname -m)),-fcf-protection) \
	$(if $(SANITIZE),,-U_FORTIFY_SOURCE -D_FORTIFY_SOURCE=2)
LANGUAGE = -std=gnu11 -D_GNU_SOURCE -I. -I$(BUILD) \
	$(patsubst -I%,-isystem %,$(filter -I%,$(shell pkg-config --cflags $(PACKAGES) 2>/dev/null)))
SANITIZERS := $(if $(SANITIZE),-fsanitize=$(SANITIZE) -fno-sanitize-recover=all -fno-omit-frame-pointer \
	-DSANITIZED)
COMPILE = $(CC) $(LANGUAGE) $(WARNINGS) $(HARDENING) $(SANITIZERS) $(CPPFLAGS) $(CFLAGS)
LINK = $(CC) $(SANITIZERS) $(CFLAGS) -Wl,-z,relro,-z,now,-z,noexecstack,--as-needed $(LDFLAGS)
# Each shared library slows every start. --as-needed keeps libzmq and libcrypto from `redoubt`.
built_in = $(or $(realpath $(shell $(CC) -print-file-name=lib$(1).a)),-l$(1))
LIBRARIES = $(shell pkg-config --libs jansson libmd libseccomp libcgroup libzmq libcrypto) -pthread \
	$(foreach name,gumbo cmark-gfm-extensions cmark-gfm,$(call built_in,$(name)))

objects = $(patsubst %.c,$(BUILD)/%.o,$(1))
MAINS := kernel/redoubt.c kernel/redoubt_main.c sandbox/init/main.c
INIT_SOURCES := $(wildcard sandbox/init/*.c) \
	$(addprefix common/,alloc.c buffer.c error.c fields.c frame.c strlist.c utf8.c)
LIBRARY_SOURCES := $(filter-out $(MAINS),$(sort $(shell find common kernel sandbox -name '*.c')))
PRELOAD_SOURCES := $(wildcard worker/preload/*.c)
OVERLAY_SOURCES := $(wildcard worker/overlay/*.c)
WORKER := $(wildcard worker/*.py worker/*/*.py worker/wasm/*.mjs)
UNIT_TESTS := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/unit/test_*.c))
FUZZERS := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/fuzz/fuzz_*.c))
C_SOURCES := $(MAINS) $(LIBRARY_SOURCES) $(PRELOAD_SOURCES) $(OVERLAY_SOURCES) $(wildcard tests/*/*.c)
C_HEADERS := $(shell find common kernel sandbox worker tests -name '*.h')

EXTENSION := $(BUILD)/extension
LAB_EXTENSION = $(SHARE)/jupyter/labextensions/jupyterlab-redoubt

SUBMAKE := $(MAKE) --no-print-directory -j$(JOBS)
# Twice the cores, since many tests wait for a clock.
PYTEST := -m pytest -n $$((2 * $(JOBS))) -m '$(MARKS)' $(PYTEST_FLAGS)
BENCH := REDOUBT=$(abspath $(BUILD))/redoubt PYTHONPATH=tests/support:python
ON_CLUSTER := REDOUBT=$(BUILD)/redoubt tests/cluster/isolated
SANITIZED_TESTS := $(patsubst %,tests/e2e/test_%.py,active_output bad_input checkpoints comms context deaths execute healing \
	journal limits network passwords recovery rewinding undo vscode) $(patsubst %,tests/commands/test_%.py,changes config exec \
	pool run run_input) $(patsubst %,tests/api/test_%.py,commands forks pausing snapshots) tests/mcp
LANDLOCK_TESTS := tests/landlock tests/containment tests/backends/test_conformance.py \
	$(patsubst %,tests/e2e/test_%.py,checkpoints file_undo network)
OTHER_BACKENDS := native podman gvisor microvm wasm
GUEST_TESTS := $(SYSTEM_PYTHON) -m pytest --timeout=600 tests/containment/test_limits.py

.PHONY: all extension check-prefix install uninstall deb wheel demo test unit test-long test-slow test-conda test-mcp \
	test-packages test-cluster backends test-backends test-landlock test-sanitize test-guest bench bench-backends \
	bench-cluster bench-state fuzz run-fuzzers lint format clean
.DELETE_ON_ERROR:
.SECONDARY:

all: $(BUILD)/redoubt

$(BUILD)/libraries-found:
	@pkg-config --print-errors --exists $(PACKAGES) || \
		{ echo "Libraries are missing. On Debian, run: tools/install-deps build"; exit 1; }
	@mkdir -p $(@D) && touch $@

$(BUILD)/%.o: %.c Makefile | $(BUILD)/libraries-found
	@mkdir -p $(@D)
	@echo "  CC  $<"
	@$(COMPILE) -MMD -MP -c $< -o $@

# Static, so that it runs whatever the sandbox's root holds. The sanitizers cannot link that way.
$(BUILD)/init: $(call objects,$(INIT_SOURCES))
	@$(LINK) $(if $(SANITIZE),-pie,-static-pie -s) $^ -o $@

# They load into the user's programs, so they have no sanitizer, and name no version of a C library.
$(BUILD)/preload.so: $(PRELOAD_SOURCES) sandbox/init/init.h common/protocol.h
$(BUILD)/overlay.so: $(OVERLAY_SOURCES) $(wildcard worker/overlay/*.h) \
	sandbox/layers/attributes.h
$(BUILD)/preload.so $(BUILD)/overlay.so: $(wildcard worker/preload/*.h) Makefile
	@mkdir -p $(@D)
	@echo "  LD  $@"
	@$(CC) $(LANGUAGE) $(WARNINGS) -O2 -fPIC -fvisibility=hidden -U_FORTIFY_SOURCE \
		$(if $(filter x86_64,$(shell uname -m)),-fcf-protection=none) -shared -nostdlib -s \
		-Wl,-z,relro,-z,noexecstack $(filter %.c,$^) -lgcc -o $@

# In a sandbox, the worker's modules are the package redoubt_worker.
unpacked = $(if $(filter worker/site/% worker/wasm/% worker/__main__.py,$(1)),$(1),$(1:worker/%=worker/redoubt_worker/%))
EMBEDDED := worker/redoubt_protocol.py=$(BUILD)/python/redoubt_protocol.py \
	worker/redoubt_transfer.py=$(BUILD)/python/redoubt_transfer.py \
	init=$(BUILD)/init worker/preload.so=$(BUILD)/preload.so worker/overlay.so=$(BUILD)/overlay.so \
	$(foreach file,$(WORKER),$(call unpacked,$(file))=$(file))

$(BUILD)/python/redoubt_protocol.py: common/protocol.h tools/protocol.awk
	@mkdir -p $(@D)
	@awk -f tools/protocol.awk $< > $@

$(BUILD)/python/redoubt_transfer.py: python/redoubt/transfer.py
	@mkdir -p $(@D) && cp $< $@

$(BUILD)/embedded_files.h: Makefile $(sort $(dir $(WORKER)))
	@mkdir -p $(@D)
	@printf '%s\n' $(EMBEDDED) | awk -F= '{ printf "EMBEDDED_FILE(file%d, \"%s\", \"%s\")\n", NR, $$1, $$2 }' > $@

$(BUILD)/sandbox/python/embedded.o: $(BUILD)/embedded_files.h \
	$(foreach pair,$(EMBEDDED),$(lastword $(subst =, ,$(pair))))
$(BUILD)/sandbox/backends/wasm.o: worker/wasm/prepare.mjs
$(BUILD)/sandbox/python/python.o: sandbox/python/probe.py
$(BUILD)/sandbox/python/bytecode.o: sandbox/python/compile.py
$(BUILD)/kernel/cli/commands/doctor.o: packaging/apparmor.profile
$(BUILD)/kernel/cli/manual.o: kernel/cli/manual.roff
$(BUILD)/kernel/cli/commands/install.o: $(wildcard kernelspec/*)
$(BUILD)/kernel/oneshot/diagnostics.o: kernel/oneshot/diagnostics.py
$(BUILD)/kernel/output/iframe.o: kernel/output/iframe.js kernel/output/drawing.js

$(BUILD)/libredoubt.a: $(call objects,$(LIBRARY_SOURCES))
	@rm -f $@ && $(AR) qcs $@ $^

# Unlike a RUNPATH, an RPATH also holds for the libraries' own needs, and goes before LD_LIBRARY_PATH.
# The second is where they lie within the wheel, which is how auditwheel looks at it.
RPATH := -Wl,--disable-new-dtags,-rpath,'$$ORIGIN/../lib/redoubt:$$ORIGIN/../data/lib/redoubt'
$(LINKED)/redoubt: $(BUILD)/kernel/redoubt.o $(BUILD)/libredoubt.a | $(LINKED)/redoubt-main
$(LINKED)/redoubt-main: $(BUILD)/kernel/redoubt_main.o $(BUILD)/libredoubt.a
$(LINKED)/redoubt $(LINKED)/redoubt-main:
	@mkdir -p $(@D)
	@echo "  LD  $@"
	@$(LINK) -pie $(if $(BUNDLED),$(RPATH)) $(filter %.o,$^) $(BUILD)/libredoubt.a $(LIBRARIES) -o $@

$(BUILD)/tests/unit/%: $(BUILD)/tests/unit/%.o $(BUILD)/libredoubt.a
	@$(LINK) -pie $^ $(LIBRARIES) -lcmocka -o $@

$(BUILD)/tests/bench/%: $(BUILD)/tests/bench/%.o $(BUILD)/libredoubt.a
	@$(LINK) -pie $^ $(LIBRARIES) -o $@

$(BUILD)/tests/fuzz/%: $(BUILD)/tests/fuzz/%.o $(BUILD)/libredoubt.a
	@$(LINK) -fsanitize=fuzzer $^ $(LIBRARIES) -o $@

$(EXTENSION)/package-lock.json: extension/package.json extension/package-lock.json
	@mkdir -p $(@D) && cp $^ $(@D)
	cd $(@D) && npm ci --ignore-scripts --no-audit --no-fund

$(EXTENSION)/labextension/package.json: $(EXTENSION)/package-lock.json $(wildcard extension/* extension/*/*)
	@rm -rf $(addprefix $(EXTENSION)/,src lib labextension) && cp -pr extension/. $(EXTENSION)
	@touch $<
	cd $(EXTENSION) && npm run --silent build

extension:
	@tools/install-deps node
	@$(MAKE) --no-print-directory $(EXTENSION)/labextension/package.json

# zsh and fish leave the ~ of PREFIX=~/.local as it is.
check-prefix:
	@case "$(PREFIX)" in "" | /*) ;; *) \
		echo 'PREFIX has to be an absolute path, such as PREFIX=$$HOME/.local' >&2; exit 1 ;; esac

install: check-prefix $(LINKED)/redoubt
	install -D -t "$(DESTDIR)$(PREFIX)/bin" $(LINKED)/redoubt $(LINKED)/redoubt-main
	@$(STRIP) $(INSTALLED_PROGRAMS)
	install -Dm644 -t "$(SHARE)/jupyter/kernels/redoubt" kernelspec/kernel.json kernelspec/logo-*
	@packaging/point-kernelspec "$(SHARE)/jupyter/kernels/redoubt/kernel.json" "$(PROGRAM)" $(OWN_PYTHON)
	$(LINKED)/redoubt manual | install -Dm644 /dev/stdin "$(SHARE)/man/man1/redoubt.1"
	install -Dm644 packaging/completion/redoubt.bash "$(SHARE)/bash-completion/completions/redoubt"
	install -Dm644 -t "$(SHARE)/zsh/$(ZSH_FOLDER)" packaging/completion/_redoubt
	install -Dm644 -t "$(SHARE)/fish/vendor_completions.d" packaging/completion/redoubt.fish
	install -Dm644 -t "$(SHARE)/doc/redoubt" README.md CHANGELOG.md
	install -Dm644 -t "$(SHARE)/doc/redoubt/docs" docs/*
	install -Dm644 -t "$(SHARE)/doc/redoubt/notebooks" notebooks/*.ipynb
	install -D -t "$(SHARE)/doc/redoubt/tools" tools/repair_openai.py
	if test -d $(EXTENSION)/labextension; then rm -rf "$(LAB_EXTENSION)" && \
		install -Dm644 -t "$(LAB_EXTENSION)" $(EXTENSION)/labextension/package.json && \
		install -Dm644 -t "$(LAB_EXTENSION)/static" $(EXTENSION)/labextension/static/*; fi

uninstall: check-prefix
	rm -rf $(INSTALLED_PROGRAMS) "$(SHARE)/jupyter/kernels/redoubt" \
		"$(SHARE)/man/man1/redoubt.1" "$(SHARE)/bash-completion/completions/redoubt" \
		"$(SHARE)/zsh/$(ZSH_FOLDER)/_redoubt" "$(SHARE)/fish/vendor_completions.d/redoubt.fish" \
		"$(SHARE)/doc/redoubt" "$(LAB_EXTENSION)"

deb:
	@tools/install-deps build package
	@$(SUBMAKE) all
	@packaging/make-deb $(BUILD)/dist

wheel: extension
	@tools/install-deps build package
	@$(SUBMAKE) all
	@rm -f $(BUILD)/dist/*.whl
	@$(SYSTEM_PYTHON) -m hatchling build -d $(BUILD)/dist
	@chmod a+r $(BUILD)/dist/*

demo:
	@tools/install-deps build demo
	@$(SUBMAKE) all
	@$(SYSTEM_PYTHON) tools/demo.py $(BUILD)/redoubt notebooks/tour.ipynb $(BUILD)/demo

unit: $(UNIT_TESTS)
	@for test in $^; do $$test || exit 1; done

test:
	@tools/install-deps build demo test
	@$(SUBMAKE) all unit
	REDOUBT=$(BUILD)/redoubt $(SYSTEM_PYTHON) $(PYTEST) $(TESTS) \
		$(addprefix --ignore=,$(filter-out $(TESTS),$(LONG_TESTS)))

test-long:
	@$(MAKE) --no-print-directory test TESTS='$(LONG_TESTS)'

test-slow:
	@$(MAKE) --no-print-directory test MARKS=slow LONG_TESTS=

test-conda: extension
	@tools/install-deps build demo browser
	@tools/conda-env $(CONDA_ENV)
	@$(SUBMAKE) all
	REDOUBT=$(BUILD)/redoubt $(CONDA_ENV)/bin/python $(PYTEST) \
		$(filter tests/e2e% tests/api%,$(TESTS)) $(STACK_TESTS) \
		$(addprefix --ignore=,$(filter-out $(TESTS),$(KERNEL_TESTS)))

test-mcp:
	@tools/install-deps build node
	@tools/conda-env $(CONDA_ENV)
	@$(SUBMAKE) all $(NODE_FOLDER)/package-lock.json
	REDOUBT=$(BUILD)/redoubt NODE_FOLDER=$(NODE_FOLDER) $(CONDA_ENV)/bin/python $(PYTEST) tests/clients

test-packages:
	@tools/install-deps build demo test package shells
	@tools/conda-env $(INSTALLERS_ENV) tests/packages/environment.yml
	@$(SUBMAKE) all
	REDOUBT=$(BUILD)/redoubt INSTALLERS=$(abspath $(INSTALLERS_ENV))/bin \
		$(SYSTEM_PYTHON) -m pytest $(PYTEST_FLAGS) tests/packages

test-cluster: wheel
	@tools/install-deps test browser cluster
	@tools/conda-env $(CONDA_ENV)
	$(ON_CLUSTER) $(CONDA_ENV)/bin/python -m pytest $(PYTEST_FLAGS) tests/cluster

$(NODE_FOLDER)/package-lock.json: tests/clients/package.json tests/clients/package-lock.json
	@mkdir -p $(@D) && cp $^ $(@D)
	cd $(@D) && npm ci --ignore-scripts --no-audit --no-fund

backends:
	@tools/install-deps build demo test node backends
	@$(SUBMAKE) all
	@for backend in microvm wasm; do test -d build/cache/redoubt/backends/$$backend || \
		XDG_CACHE_HOME=$(CURDIR)/build/cache $(BUILD)/redoubt prepare $$backend || exit 1; done

test-backends: backends
	REDOUBT=$(BUILD)/redoubt REDOUBT_SLOW=1 $(SYSTEM_PYTHON) -m pytest -n $(JOBS) --dist=loadgroup \
		$(PYTEST_FLAGS) tests/backends

test-landlock:
	@tools/install-deps build demo test
	@$(SUBMAKE) all
	REDOUBT=$(BUILD)/redoubt tests/landlock/in_container $(SYSTEM_PYTHON) $(PYTEST) --backend=landlock \
		-m 'not slow and not namespaces' -k 'not root and not $(subst $() , and not ,$(OTHER_BACKENDS))' \
		$(LANDLOCK_TESTS)

test-sanitize:
	@$(MAKE) --no-print-directory test BUILD=build/sanitize SANITIZE=address,undefined \
		TESTS='$(SANITIZED_TESTS)'

test-guest:
	@tools/install-deps build demo test guest
	@$(SUBMAKE) all
	$(SYSTEM_PYTHON) tests/guest/run.py --as root --as delegated -- $(GUEST_TESTS) \
		$(if $(CI),-k 'not disk and not file-size and not writes and not kernel and not short')
	$(SYSTEM_PYTHON) tests/guest/run.py --as systemd -- $(GUEST_TESTS) -k 'cgroups or (memory and sum)'

bench:
	@tools/install-deps build bench
	@tools/conda-env $(PEERS_ENV) tests/bench/environment.yml
	@$(SUBMAKE) all
	@$(BENCH) $(PEERS_ENV)/bin/python tests/bench/speed.py
	@$(BENCH) $(PEERS_ENV)/bin/python tests/bench/scale.py

bench-backends: backends
	@tools/install-deps bench
	@tools/conda-env $(PEERS_ENV) tests/bench/environment.yml
	@$(BENCH) REDOUBT_SLOW=1 $(PEERS_ENV)/bin/python tests/bench/backends.py

bench-cluster: wheel
	@tools/install-deps test
	@tools/conda-env $(NODES_ENV) tests/bench/nodes.yml
	@$(ON_CLUSTER) $(NODES_ENV)/bin/python tests/bench/cluster.py

bench-state: extension
	@tools/install-deps build demo test browser
	@tools/conda-env $(CONDA_ENV)
	@$(SUBMAKE) all $(BUILD)/tests/bench/planning
	@$(BUILD)/tests/bench/planning
	@$(BENCH) $(SYSTEM_PYTHON) tests/bench/tracking.py
	@$(BENCH) $(CONDA_ENV)/bin/python tests/bench/checkpoints.py
	@$(BENCH) $(CONDA_ENV)/bin/python tests/bench/snapshots.py
	@$(BENCH) $(CONDA_ENV)/bin/python tests/bench/agents.py
	@$(BENCH) $(CONDA_ENV)/bin/python tests/bench/panel.py
	@$(BENCH) $(SYSTEM_PYTHON) tests/bench/large_folder.py

fuzz:
	@tools/install-deps build fuzz
	@$(SUBMAKE) run-fuzzers BUILD=build/fuzz CC=clang SANITIZE=address,undefined \
		CPPFLAGS=-fsanitize=fuzzer-no-link

run-fuzzers: $(FUZZERS:=.run)

%.run: %
	@mkdir -p $<.corpus
	$< -max_total_time=$(FUZZ_SECONDS) -dict=tests/fuzz/tokens.dict -verbosity=0 \
		-print_final_stats=1 -artifact_prefix=$<. $<.corpus

lint: extension
	@tools/install-deps build test lint
	@$(SUBMAKE) all
	@tools/conda-env $(CONDA_ENV)
	@clang-format --dry-run --Werror $(C_SOURCES) $(C_HEADERS)
	@printf '%s\n' $(C_SOURCES) | xargs -P$(JOBS) -I{} clang-tidy --quiet {} -- $(LANGUAGE) \
		-fno-caret-diagnostics
	$(SYSTEM_PYTHON) tools/check_layers.py $(BUILD)
	shellcheck .ci/run tools/conda-env tools/install-deps tests/guest/init \
		tests/guest/scenarios tests/cluster/isolated tests/landlock/in_container packaging/make-deb \
		packaging/point-kernelspec packaging/postinst packaging/prerm packaging/completion/redoubt.bash
	$(CONDA_ENV)/bin/ruff format --check
	$(CONDA_ENV)/bin/ruff check
	$(CONDA_ENV)/bin/mypy
	cd $(EXTENSION) && npm run --silent lint

format:
	@tools/install-deps lint
	@tools/conda-env $(CONDA_ENV)
	@clang-format -i $(C_SOURCES) $(C_HEADERS)
	$(CONDA_ENV)/bin/ruff format

clean:
	rm -rf build

-include $(patsubst %.c,$(BUILD)/%.d,$(C_SOURCES))
