# Pattern rules to copy or include. With kernel.mlir beside your Makefile:
#
#     program: main.o kernel.o
#     main.o: kernel.h
#     include rules.mk

CPU ?= host
MLIRFLAGS ?=
MLIRC = iree-lite-compile --cpu=$(CPU) $(MLIRFLAGS)

# One command writes both files, or neither, so `make -j` and Ctrl-C are safe.
%.o %.h: %.mlir
	$(MLIRC) $< -o $*.o --header=$*.h

lib%.so: %.mlir
	$(MLIRC) $< -o $@

# The assembly. It is not called %.s, which make's built-in rules would assemble.
%.asm: %.mlir
	$(MLIRC) $< --emit=asm -o $@

# What each pass did.
%.html: %.mlir
	$(MLIRC) $< --html=$@ -o /dev/null
