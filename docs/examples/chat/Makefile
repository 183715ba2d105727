# In an empty folder: `make -f path/to/Makefile && ./chat "Why is the sky blue?"`. It needs `tools/setup models`.
HERE := $(dir $(lastword $(MAKEFILE_LIST)))
VPATH := $(HERE)
MODEL ?= HuggingFaceTB/SmolLM2-135M-Instruct
FORM ?= f32
EXPORTFLAGS ?=
CPU ?= host
CFLAGS += -O2 -Wall -I.
.DELETE_ON_ERROR:

chat: chat.py generate
	install $< $@

generate: generate.o model.o
	$(CC) $^ -fopenmp -o $@

generate.o: model.h sizes.h

model.o model.h &: model.mlir model.safetensors
	iree-lite-compile $< --parameters=model.safetensors --cpu=$(CPU) --threads=openmp -o model.o --header=model.h

model.mlir model.safetensors sizes.h &: export.py decoder.py writer.py settings
	python3 $< "$(MODEL)" --form=$(FORM) $(EXPORTFLAGS)

# It changes when a variable above does, so that `make FORM=i8` exports again.
settings: FORCE
	@echo '$(MODEL) $(FORM) $(EXPORTFLAGS) $(CPU)' | cmp -s - $@ || echo '$(MODEL) $(FORM) $(EXPORTFLAGS) $(CPU)' > $@
FORCE:
