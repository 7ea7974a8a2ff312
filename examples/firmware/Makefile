# Needs unwarp on the PATH, and Debian's gcc-arm-none-eabi.
UNWARP ?= unwarp
CFLAGS ?= -Os -g -Wall -Wextra

firmware.elf: main.c board.c board.h board.ld events.h
	arm-none-eabi-gcc -mcpu=cortex-m3 -mthumb -ffreestanding -nostdlib $(CFLAGS) -T board.ld \
	    -I"$$($(UNWARP) sources tiny --include)" main.c board.c "$$($(UNWARP) sources tiny)" -o $@
