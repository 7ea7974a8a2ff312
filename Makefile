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
