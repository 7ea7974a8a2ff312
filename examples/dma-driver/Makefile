# Needs unwarp on the PATH, and LTTng-UST's headers (Debian: liblttng-ust-dev).
UNWARP ?= unwarp
CFLAGS ?= -O2 -Wall -Wextra

driver: driver.c device.c device.h tracepoints.h
	$(CC) $(CFLAGS) -pthread -I. -I"$$($(UNWARP) sources --include)" driver.c device.c \
	    $$($(UNWARP) sources) -llttng-ust -ldl -lm -o $@
