# `make run` builds and runs the example. `make -f path/to/Makefile run` builds it in another folder.
VPATH := $(dir $(lastword $(MAKEFILE_LIST)))
CPU ?= host
CFLAGS += -O2 -Wall -I.

library-call: main.o kernel.o
	$(CC) $^ -o $@

main.o: kernel.h

%.calls.mlir: %.mlir
	iree-lite-opt $< --convert-linalg-to-library-calls -o $@

%.o %.h: %.calls.mlir
	iree-lite-compile $< --cpu=$(CPU) -o $*.o --header=$*.h

.PHONY: run
run: library-call
	./library-call
