# `make run` builds and runs the example. `make -f path/to/Makefile run` builds it in another folder.
VPATH := $(dir $(lastword $(MAKEFILE_LIST)))
CPU ?= host
CFLAGS += -O2 -Wall -I.

# The rule to copy. One command writes both files, or neither, so `make -j` and Ctrl-C are safe.
%.o %.h: %.mlir
	iree-lite-compile $< --cpu=$(CPU) -o $*.o --header=$*.h

winograd: main.o kernel.o
	$(CC) $^ -lm -o $@

main.o: kernel.h

.PHONY: run
run: winograd
	./winograd
