# In a folder that holds model.onnx or model.mlir: `make -f path/to/Makefile`.
VPATH := $(dir $(lastword $(MAKEFILE_LIST)))
CPU ?= host
CFLAGS += -O2 -Wall -I.
.SECONDARY:

classify: main.o model.o
	$(CC) $^ -o $@

main.o: model.h

%.o %.h: %.mlir
	iree-lite-compile $< --cpu=$(CPU) --winograd -o $*.o --header=$*.h

%.mlir: %.onnx
	iree-import-onnx $< --opset-version 17 -o $*.onnx.mlir
	iree-compile $*.onnx.mlir --compile-to=input -o $@ \
	    --iree-input-demote-f64-to-f32=false --iree-torch-emit-async-entry-points=false
