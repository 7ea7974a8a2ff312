VENV ?= .venv
BIN := $(VENV)/bin
SOURCES := $(shell find src -name '*.c' -not -path '*/record/tiny/*')
HEADERS := $(shell find src -name '*.h')
LIBRARY := src/unwarp/native/libunwarp.so
C11 := -std=c11 -fPIC -pthread -Isrc/unwarp -Wall -Wextra -Wshadow $(if $(CI),-Werror)
SANITIZE := -O1 -g -fsanitize=address,undefined -fno-sanitize-recover=all

BIOME := build/biome/node_modules/.bin/biome
PYTEST := $(BIN)/python -m pytest -q -n auto
TEST_PACKAGES := babeltrace2 chromium g++ liblttng-ust-dev lttng-tools nodejs tcpdump trace-cmd tshark
TEST_PACKAGES += chromium-driver firefox-esr
TEST_PACKAGES += iverilog sigrok-cli
TEST_PACKAGES += cmake pkgconf gcc-arm-none-eabi qemu-system-arm
TEST_PACKAGES += gcc-aarch64-linux-gnu libc6-dev-arm64-cross qemu-user
DECODER_TESTS := tests/export/test_perfetto.py tests/export/test_timeline.py \
	tests/jsonscan tests/profiles tests/read tests/spelling tests/pcap tests/dump tests/writers $(wildcard tests/*/test_*salvage.py) \
	tests/ktrace/test_payloads.py tests/ftrace/test_trace_dat_damage.py tests/ftrace/test_ftrace_text.py \
	tests/ftrace/test_ftrace_writer.py

# Few and quick, but between them they use every dependency and every extra.
WHEEL_TESTS := tests/table/test_tables.py tests/ftrace/test_trace_dat.py \
	tests/formats/test_conformance.py::test_a_cut_file_keeps_its_whole_records_and_gets_a_finding \
	tests/formats/test_conformance.py::test_merge_places_it_with_bounds_in_either_format \
	tests/cli/test_commands.py::test_each_help_has_an_example \
	tests/cli/test_commands.py::test_a_slip_is_answered_with_what_was_meant \
	tests/export/test_cluster.py::test_the_commands_take_a_cluster

# Many tests start the command; each start would compile the sources again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo referees test lint sanitize wheel versions bench jobs library
.NOTPARALLEL:
# pip has built the library already; only a change to the sources calls for these.
.SECONDARY: $(SOURCES:%.c=build/plain/%.o)

demo: $(VENV)/.has-base library
	$(BIN)/unwarp merge examples/fpga-job/trace --device examples/fpga-job/fpga.csv --hz 125e6 --no-daemon \
	    --samples 'app:clock_sample(ticks,before_ns,after_ns)' \
	    --rule 'app:submit < dma_start < dma_done < app:complete by id' \
	    -o merged --html report.html --force
	@echo 'The timeline is in merged/. Open report.html to see the clocks.'

referees:
	@scripts/debian-packages $(TEST_PACKAGES)

test: $(VENV)/.has-test library referees
	$(PYTEST)

lint: $(VENV)/.has-lint $(BIOME)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIOME) check --error-on-warnings

# Only the report's script needs node, and only to be linted.
$(BIOME):
	@command -v npm >/dev/null || scripts/debian-packages npm
	npm install --silent --no-save --prefix build/biome @biomejs/biome@2.6.11

sanitize: $(VENV)/.has-test build/sanitized/libunwarp.so referees
	LD_PRELOAD=$$($(CC) -print-file-name=libasan.so) ASAN_OPTIONS=detect_leaks=0 \
	    UNWARP_LIBRARY=$(CURDIR)/build/sanitized/libunwarp.so $(PYTEST) $(sort $(DECODER_TESTS))

# Built from the source archive, so that a file which that lacks is missed. auditwheel tags it with
# the oldest C library that it runs on.
wheel: $(VENV)/.has-wheel
	rm -rf build/wheel dist
	$(BIN)/uv build -q -o build/wheel
	PATH=$(abspath $(BIN)):$$PATH auditwheel repair -w dist build/wheel/*.whl

versions: wheel referees
	printf '%s\n' oldest newest | PATH=$(abspath $(BIN)):$$PATH \
	    xargs -P2 -I{} scripts/try-wheel {} $(WHEEL_TESTS)

bench: $(VENV)/.has-test library
	@scripts/debian-packages babeltrace2 python3-bt2
	$(BIN)/python bench/run.py $(BENCH)

# The scoreboard: make jobs [JOBS=10000]. One job, whose files stay in build/jobs: make jobs SEED=17
JOBS ?= 10000
jobs: $(VENV)/.has-test library
	@PYTHONPATH=bench:tests $(BIN)/python -m jobs --processes $$(getconf _NPROCESSORS_ONLN) \
	    $(if $(SEED),--replay $(SEED),--jobs $(JOBS))

$(VENV)/.has-base: pyproject.toml setup.py
	@command -v $(CC) >/dev/null && test -e /usr/include/stdio.h || scripts/debian-packages gcc libc6-dev
	@python3 -c 'import ensurepip' 2>/dev/null || scripts/debian-packages python3 python3-venv
	python3 -m venv $(VENV)
	$(BIN)/python -m pip install -q -e .
	@touch $@

# The extras' own requirements, without building the package a second time.
$(VENV)/.has-%: $(VENV)/.has-base
	$(BIN)/python -c 'import tomllib; project = tomllib.load(open("pyproject.toml", "rb"))["project"]; print(*project["optional-dependencies"]["$*"], sep="\n")' > $@.txt
	$(BIN)/python -m pip install -q -r $@.txt
	@touch $@

library: $(LIBRARY)

build/plain/%.o: %.c $(HEADERS)
	@mkdir -p $(@D)
	$(CC) $(C11) -O2 -g -c $< -o $@

build/sanitized/%.o: %.c $(HEADERS)
	@mkdir -p $(@D)
	$(CC) $(C11) $(SANITIZE) -c $< -o $@

$(LIBRARY): $(SOURCES:%.c=build/plain/%.o)
	$(CC) -shared -pthread $^ -lm -o $@

build/sanitized/libunwarp.so: $(SOURCES:%.c=build/sanitized/%.o)
	$(CC) -shared -pthread $(SANITIZE) $^ -lm -o $@

# Fuzzing needs clang, and atheris in $(VENV): make fuzz [TARGETS=tsdl] [SECONDS=60]
TARGETS ?= $(basename $(notdir $(wildcard fuzz/targets/[a-z]*.py)))
SECONDS ?= 60

build/fuzzed/%.o: %.c $(HEADERS)
	@mkdir -p $(@D)
	clang $(C11) $(SANITIZE) -fsanitize=fuzzer-no-link -c $< -o $@

build/fuzzed/libunwarp.so: $(SOURCES:%.c=build/fuzzed/%.o)
	clang -shared -pthread $^ -lm -o $@

.PHONY: fuzz
fuzz: $(VENV)/.has-test build/fuzzed/libunwarp.so
	@$(BIN)/python -c 'import atheris' || $(BIN)/python -m pip install atheris
	runtime=$$($(BIN)/python -c 'import atheris; print(atheris.path())')/asan_with_fuzzer.so; \
	for target in $(TARGETS); do \
	  LD_PRELOAD=$$runtime ASAN_OPTIONS=detect_leaks=0:malloc_context_size=0:quarantine_size_mb=32 \
	    UNWARP_LIBRARY=$(CURDIR)/build/fuzzed/libunwarp.so \
	    $(BIN)/python fuzz/run.py $$target -max_total_time=$(SECONDS) || exit 1; \
	done
