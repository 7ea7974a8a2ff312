VENV ?= .venv
BIN := $(VENV)/bin
SOURCES := $(shell find src -name '*.c')
HEADERS := $(shell find src -name '*.h')
LIBRARY := src/unwarp/native/libunwarp.so
C11 := -std=c11 -fPIC -pthread -Isrc/unwarp -Wall -Wextra -Wshadow $(if $(CI),-Werror)
SANITIZE := -O1 -g -fsanitize=address,undefined -fno-sanitize-recover=all

.PHONY: demo test lint sanitize library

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
fuzz: build/fuzzed/libunwarp.so
	@$(BIN)/python -c 'import atheris' || $(BIN)/python -m pip install atheris
	runtime=$$($(BIN)/python -c 'import atheris; print(atheris.path())')/asan_with_fuzzer.so; \
	for target in $(TARGETS); do \
	  LD_PRELOAD=$$runtime ASAN_OPTIONS=detect_leaks=0:malloc_context_size=0:quarantine_size_mb=32 \
	    UNWARP_LIBRARY=$(CURDIR)/$< \
	    $(BIN)/python fuzz/run.py $$target -max_total_time=$(SECONDS) || exit 1; \
	done
