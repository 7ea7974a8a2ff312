# Needs unwarp on the PATH, and LTTng-UST's headers (Debian: liblttng-ust-dev).
UNWARP ?= unwarp
CFLAGS ?= -O2 -Wall -Wextra
DEVICE := ../dma-driver

driver: driver.c tracepoints.h $(DEVICE)/device.c $(DEVICE)/device.h
	$(CC) $(CFLAGS) -pthread -I. -I$(DEVICE) -I"$$($(UNWARP) sources live --include)" driver.c \
	    $(DEVICE)/device.c $$($(UNWARP) sources live) -llttng-ust -ldl -lm -o $@
